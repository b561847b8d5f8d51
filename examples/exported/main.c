// Scores the classifier that `tools/train cnn --export-c FOLDER` wrote, with nothing of tapegrad. In that folder:
//
//   cc model.c main.c -lm
//   ./a.out <(zcat t10k-images-idx3-ubyte.gz) <(zcat t10k-labels-idx1-ubyte.gz)
#include <stdio.h>

#include "model.h"

enum { PIXELS = model_INPUT0_COUNT, CLASSES = model_OUTPUT0_COUNT };

static model_state state;

// Opens an IDX file of bytes, and passes over its header. *each is the number of bytes in an item.
static FILE *open_idx(const char *path, int axes, unsigned long *each) {
  unsigned char word[4];
  FILE *file = fopen(path, "rb");
  int good = file && fread(word, 4, 1, file) && !word[0] && !word[1] && word[2] == 8 && word[3] == axes;
  *each = 1;
  for (int axis = 0; good && axis < axes; axis++) {
    good = fread(word, 4, 1, file) == 1;
    if (axis) *each *= ((word[0] * 256UL + word[1]) * 256 + word[2]) * 256 + word[3];
  }
  if (!good) fprintf(stderr, "cannot read %s as an uncompressed IDX file of bytes on %d axes\n", path, axes);
  return good ? file : NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: %s IMAGES LABELS\n", argv[0]), 2;
  unsigned long each;
  FILE *labels = open_idx(argv[2], 1, &each), *images = open_idx(argv[1], 3, &each);
  if (!images || !labels) return 1;
  if (each != PIXELS) return fprintf(stderr, "an image has %lu pixels, and the model takes %d\n", each, PIXELS), 1;

  static uint8_t pixels[PIXELS];
  long count = 0, right = 0;
  model_init(&state);
  for (int label; (label = fgetc(labels)) != EOF; count++) {
    float logits[CLASSES];
    if (!fread(pixels, PIXELS, 1, images)) return fputs("there are more labels than images\n", stderr), 1;
    if (model_run(&state, pixels, logits) != 0) return 1;
    int best = 0;
    for (int i = 1; i < CLASSES; i++) best = logits[i] > logits[best] ? i : best;
    right += best == label;
  }
  printf("test accuracy: %.2f%%\n", 100.0 * (double)right / (double)count);
  return 0;
}
