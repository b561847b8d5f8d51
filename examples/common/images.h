// Fashion-MNIST, or any folder of IDX files with the same names.
#pragma once

#include "examples/common/run.h"

#define FASHION_MNIST "/usr/share/datasets/fashion-mnist"

typedef struct {
  tg_tensor pixels;  // [count, height, width], u8
  tg_tensor labels;  // [count]
  int64_t count;
} image_set;

typedef struct {
  image_set train, test;
  int64_t height, width, classes;
} image_data;

// Reads the folder run->data. Each file may be gzipped.
image_data load_images(training_run *run);

// The chosen images as [rows, height * width], f32, with about mean 0 and variance 1; and their labels.
tg_tensor images_at(const image_set *set, tg_tensor rows);
tg_tensor labels_at(const image_set *set, tg_tensor rows);

// From images to logits [rows, classes].
typedef tg_tensor (*classifier)(tg_tensor images);
// Prints "test accuracy: NN.NN%". With --export-c, it also writes the classifier, for the bytes of one image.
void test_and_export(const training_run *run, const image_set *set, classifier classify);
