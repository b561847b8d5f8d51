#include "examples/common/images.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

static const double PIXEL_MEAN = 73, PIXEL_DEVIATION = 90;  // of Fashion-MNIST's training images

static tg_tensor read_part(const training_run *run, const char *set, const char *part, int rank) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte.gz", run->data, set, part, rank);
  if (access(path, F_OK) != 0) path[strlen(path) - strlen(".gz")] = '\0';
  if (access(path, F_OK) != 0) {
    quit(
        "there is no %s, plain or .gz; install Debian's dataset-fashion-mnist, or give --data a folder with its four "
        "files",
        path);
  }
  const tg_tensor x = tg_read_idx(run->tape, path);
  check(run->tape);
  if (tg_dtype_of(x) != TG_U8 || tg_shape(x).count != rank || !tg_numel(x)) {
    quit("%s must hold unsigned bytes on %d axes, and not be empty", path, rank);
  }
  return x;
}

static image_set read_set(const training_run *run, const char *name) {
  const tg_tensor pixels = read_part(run, name, "images", 3), labels = read_part(run, name, "labels", 1);
  if (tg_shape(pixels).at[0] != tg_numel(labels)) {
    quit("the %s files in %s have %lld images but %lld labels", name, run->data, (long long)tg_shape(pixels).at[0],
         (long long)tg_numel(labels));
  }
  return (image_set){pixels, labels, tg_numel(labels)};
}

image_data load_images(training_run *run) {
  const image_set train_set = read_set(run, "train"), test_set = read_set(run, "t10k");
  const tg_dims shape = tg_shape(train_set.pixels), test_shape = tg_shape(test_set.pixels);
  if (shape.at[1] != test_shape.at[1] || shape.at[2] != test_shape.at[2]) {
    quit("the training and test images in %s differ in size", run->data);
  }
  note_data(run, train_set.pixels);
  note_data(run, train_set.labels);
  return (image_data){train_set, test_set, shape.at[1], shape.at[2], (int64_t)tg_item(tg_max(train_set.labels)) + 1};
}

static tg_tensor standardised(tg_tensor pixels) {
  return tg_mul_scalar(tg_sub_scalar(pixels, PIXEL_MEAN), 1 / PIXEL_DEVIATION);
}

tg_tensor images_at(const image_set *set, tg_tensor rows) {
  return standardised(tg_index_select(tg_reshape(set->pixels, TG_DIMS(set->count, -1)), 0, rows));
}

tg_tensor labels_at(const image_set *set, tg_tensor rows) { return tg_index_select(set->labels, 0, rows); }

static void print_accuracy(const image_set *set, classifier classify) {
  tg_tape *tape = set->pixels.tape;
  const tg_batches batches = {set->count, 100, .in_order = true};
  const tg_mark mark = tg_tape_mark(tape);
  double right = 0;
  for (int64_t step = 0; step < tg_batches_per_epoch(batches); step++) {
    const tg_tensor rows = tg_batch_indices(tape, batches, step);
    right += tg_item(tg_sum(tg_eq(tg_argmax(classify(images_at(set, rows)), 1), labels_at(set, rows))));
    tg_tape_rewind(tape, mark);
  }
  check(tape);
  printf("test accuracy: %.2f%%\n", 100 * right / (double)set->count);
}

static void classify_bytes(const tg_tensor *pixels, tg_tensor *logits, void *classify) {
  *logits = (*(classifier *)classify)(standardised(tg_reshape(*pixels, TG_DIMS(1, -1))));
}

void test_and_export(const training_run *run, const image_set *set, classifier classify) {
  print_accuracy(set, classify);
  if (run->export_c) export_c(run, classify_bytes, tg_select(set->pixels, 0, 0), (void *)&classify);
}
