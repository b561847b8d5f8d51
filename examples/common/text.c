#include "examples/common/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum { LEAST_BYTES = 1000, MOST_BYTES = 1 << 30, MOST_HELD_OUT = 50000, MOST_WINDOWS_AN_EPOCH = 4000 };
enum { SAMPLE_LENGTH = 400, SCORED_WINDOWS = 16 };
static const double TEMPERATURE = 0.8;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static tg_tensor read_bytes(const training_run *run, void **bytes) {
  struct stat status;
  if (stat(run->data, &status) != 0) {
    quit("cannot read %s: %s; install Debian's fortunes, or give --data a text file", run->data, strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) quit("%s is not a regular file", run->data);
  if (status.st_size < LEAST_BYTES || status.st_size > MOST_BYTES) {
    quit("%s has %lld bytes, and a text must have from %d to %d", run->data, (long long)status.st_size, LEAST_BYTES,
         MOST_BYTES);
  }
  const tg_tensor all = tg_zeros(run->tape, TG_U8, TG_DIMS(status.st_size), bytes);
  check(run->tape);
  FILE *file = fopen(run->data, "rb");
  if (!file || fread(*bytes, (size_t)status.st_size, 1, file) != 1)
    quit("cannot read %s: %s", run->data, strerror(errno));
  fclose(file);
  return all;
}

text_data load_text(training_run *run) {
  void *storage;
  const tg_tensor all = read_bytes(run, &storage);
  note_data(run, all);
  uint8_t *bytes = storage, token_of[256] = {0};
  text_data text = {all, bytes, tg_numel(all)};
  text.train_count = text.count - smaller(text.count / 10, MOST_HELD_OUT);
  bool seen[256] = {false};
  for (int64_t i = 0; i < text.count; i++) seen[bytes[i]] = true;
  for (int byte = 0; byte < 256; byte++) {
    if (!seen[byte]) continue;
    token_of[byte] = (uint8_t)text.vocabulary;
    text.bytes[text.vocabulary++] = (unsigned char)byte;
  }
  for (int64_t i = 0; i < text.count; i++) bytes[i] = token_of[bytes[i]];
  return text;
}

typedef struct {
  tg_tape *tape;
  const text_data *text;
  text_model model;
  int64_t windows;  // in an epoch
} text_task;

// The mean loss of predicting the `length` tokens after each start.
static tg_tensor loss_after(const text_task *task, tg_tensor starts, int64_t length, bool training) {
  const tg_tensor places = tg_add(tg_unsqueeze(starts, 1), tg_arange(task->tape, TG_I64, 0, (double)length + 1, 1));
  const tg_tensor windows = tg_reshape(tg_index_select(task->text->all, 0, tg_flatten(places, 0, 1)), tg_shape(places));
  return tg_cross_entropy(task->model(tg_slice(windows, 1, 0, length, 1), training),
                          tg_slice(windows, 1, 1, length + 1, 1));
}

// The training text is cut into one stretch for each window, which starts anywhere in its stretch.
static tg_tensor training_loss(tg_tensor rows, const void *context) {
  const text_task *task = context;
  const double stretch = (double)(task->text->train_count - CONTEXT - 1) / (double)task->windows;
  const tg_tensor places = tg_add(rows, tg_uniform(task->tape, TG_F64, tg_shape(rows), 0, 1));
  return loss_after(task, tg_cast(tg_mul_scalar(places, stretch), TG_I64), CONTEXT, true);
}

// Every held-out token is scored once, knowing only what comes before it in its window.
static double held_out_loss(const text_task *task) {
  const text_data *text = task->text;
  const tg_mark mark = tg_tape_mark(task->tape);
  double total = 0;
  for (int64_t next = text->train_count; next < text->count;) {
    const int64_t length = smaller(text->count - next, CONTEXT);
    int64_t starts[SCORED_WINDOWS], count = 0;
    for (; count < SCORED_WINDOWS && next + length <= text->count; next += length) starts[count++] = next - 1;
    const tg_tensor loss = loss_after(task, tg_constant(task->tape, TG_I64, TG_DIMS(count), starts), length, false);
    total += tg_item(loss) * (double)(count * length);
    tg_tape_rewind(task->tape, mark);
  }
  return total / (double)(text->count - text->train_count);
}

void train_on_text(training_run *run, const text_data *text, text_model model) {
  const text_task task = {run->tape, text, model, smaller(text->train_count / CONTEXT, MOST_WINDOWS_AN_EPOCH)};
  train(run, task.windows, 0.1, training_loss, &task);
}

void print_held_out_loss(const training_run *run, const text_data *text, text_model model) {
  const double loss = held_out_loss(&(text_task){run->tape, text, model});
  check(run->tape);
  printf("held-out loss: %.4f nats a byte (trigram model: %.4f)\n", loss, trigram_loss(text));
}

// The window grows until it is full, and then starts again from its second half.
void print_sample(const training_run *run, const text_data *text, text_decoder decode) {
  uint8_t window[CONTEXT + 1];
  int64_t length = CONTEXT, known = 0;
  memcpy(window, text->tokens + text->train_count - CONTEXT, CONTEXT);
  const tg_mark mark = tg_tape_mark(run->tape);
  puts("sample:");
  for (int i = 0; i < SAMPLE_LENGTH; i++) {
    const tg_tensor logits = decode(tg_constant(run->tape, TG_U8, TG_DIMS(1, length), window), known);
    const tg_tensor chances = tg_softmax(tg_mul_scalar(tg_select(logits, 1, -1), 1 / TEMPERATURE), -1);
    const double token = tg_item(tg_multinomial(chances, 1, true));
    check(run->tape);
    tg_tape_rewind(run->tape, mark);
    putchar(text->bytes[(int)token]);
    known = length;
    window[length++] = (uint8_t)token;
    if (length <= CONTEXT) continue;
    memmove(window, window + length - CONTEXT / 2, CONTEXT / 2);
    length = CONTEXT / 2;
    known = 0;
  }
  puts("\n");
}
