// Regression or classification on a CSV file, with a perceptron.
#include <math.h>
#include <tapegrad.h>

#include "examples/common/table.h"

enum { HIDDEN = 64 };

static table_data data;
static tg_layer fc1, fc2, fc3;

// [rows] of numbers, or [rows, classes] of logits
static tg_tensor network(tg_tensor x) {
  x = tg_gelu(tg_linear(x, fc1.weight, fc1.bias));
  x = tg_gelu(tg_linear(x, fc2.weight, fc2.bias));
  x = tg_linear(x, fc3.weight, fc3.bias);
  return data.classes ? x : tg_reshape(x, TG_DIMS(-1));
}

static tg_tensor predict(tg_tensor rows) { return network(tg_index_select(data.inputs, 0, rows)); }
static tg_tensor targets_at(tg_tensor rows) { return tg_index_select(data.targets, 0, rows); }

static tg_tensor loss(tg_tensor batch, const void *train_rows) {
  const tg_tensor rows = tg_index_select(*(const tg_tensor *)train_rows, 0, batch);
  return (data.classes ? tg_cross_entropy : tg_mse_loss)(predict(rows), targets_at(rows));
}

static double percent_equal(tg_tensor a, tg_tensor b) { return 100 * tg_item(tg_mean(tg_cast(tg_eq(a, b), TG_F64))); }

// The model's score on the test rows, after that of a guess which ignores the inputs.
static void report(tg_tape *tape) {
  const tg_tensor prediction = predict(data.test_rows), truth = targets_at(data.test_rows);
  check(tape);
  if (data.classes) {
    const tg_tensor counts = tg_sum_over(tg_one_hot(targets_at(data.train_rows), data.classes), TG_DIMS(0), false);
    printf("always the commonest class: %.2f%%\n", percent_equal(tg_argmax(counts, 0), truth));
    printf("test accuracy: %.2f%%\n", percent_equal(tg_argmax(prediction, 1), truth));
  } else {
    printf("always the mean: RMSE %.5g\n", data.target_deviation * sqrt(tg_item(tg_mean(tg_square(truth)))));
    printf("test RMSE: %.5g\n", data.target_deviation * sqrt(tg_item(tg_mse_loss(prediction, truth))));
  }
}

int main(int argc, char **argv) {
  table_choice choice = {0};
  const flag flags[] = {
      {"target", "NAME", "the column to predict: text as classes, numbers by regression", .text = &choice.target},
      {"columns", "A,B", "the columns to predict it from; by default all the others", .text = &choice.columns},
      {"without", "A,B", "columns to leave out, such as dates or those with empty cells", .text = &choice.without},
      {"classify", .help = "take a target of numbers as classes", .on = &choice.classify},
      {"delimiter", "C", "a character, \"tab\" or \"space\", if the file does not make it plain",
       .text = &choice.delimiter},
      {"decimal", "C", "likewise the decimal mark: . or ,", .text = &choice.decimal},
      {"header", "yes|no", "likewise whether the first row holds names", .text = &choice.header},
      {"skip-lines", "N", "lines to pass over at the top", .whole = &choice.skip_lines},
      {"ignore-case", "yes|no", "whether \"Red\" and \"red\" are one label", .text = &choice.ignore_case},
      {"encoding", "NAME", "the file's, such as windows-1252, if it is not UTF-8", .text = &choice.encoding},
      {"totals", "yes|no", "whether the last row holds totals, to be left out", .text = &choice.totals},
      {0},
  };
  training_run run = {"tabular",    "Predicts one column of the CSV file --data from the others.",
                      flags,        .offers_c = true,
                      .epochs = 50, .batch_size = 32,
                      .rate = 3e-3};
  tg_tape *tape = open_run(&run, argc, argv);
  data = load_table(&run, choice);

  fc1 = tg_linear_layer(tape, "fc1", tg_shape(data.inputs).at[1], HIDDEN, (tg_layer_options){0});
  fc2 = tg_linear_layer(tape, "fc2", HIDDEN, HIDDEN, (tg_layer_options){0});
  fc3 = tg_linear_layer(tape, "fc3", HIDDEN, data.classes ? data.classes : 1, (tg_layer_options){0});

  train(&run, tg_numel(data.train_rows), 0.1, loss, &data.train_rows);
  report(tape);
  if (run.export_c) export_table_model(&run, &data, network);
  return close_run(&run);
}
