// A CSV file as a network's inputs and targets.
#pragma once

#include "examples/common/run.h"

typedef struct {
  const char *target;   // a column's name, in any letter case
  const char *columns;  // the inputs' names with commas between; null for all the others
  const char *without;  // likewise, the names of columns to leave out
  bool classify;        // take a target of numbers as classes
  // Null unless the file could be read in two ways: see tg_csv_options.
  const char *delimiter, *decimal, *header, *ignore_case, *encoding, *totals;
  int64_t skip_lines;
} table_choice;

typedef struct {
  const char *name;
  tg_names labels;  // none for a column of numbers
} table_column;

typedef struct {
  tg_tensor inputs;   // [rows, features], f32: numbers standardised, and text one-hot
  tg_tensor targets;  // [rows]: class numbers, or standardised f32
  tg_tensor train_rows, test_rows;
  int classes;                    // 0 for regression
  double target_deviation;        // what standardising divided it by
  table_column target, *columns;  // the inputs' are in their order: those of text, and then those of numbers
  int column_count;
} table_data;

// Reads the file run->data, holds out a random fifth of the rows, and prints what it found. The means and deviations
// are the training rows', and are saved with the model as inputs.mean, inputs.deviation, target.mean and
// target.deviation.
table_data load_table(training_run *run, table_choice choice);

// For --export-c: writes `network`, from inputs to logits or standardised targets, as a function of one row in the
// file's own units. model.txt says what each element of its input and output stands for.
void export_table_model(const training_run *run, const table_data *data, tg_tensor (*network)(tg_tensor inputs));
