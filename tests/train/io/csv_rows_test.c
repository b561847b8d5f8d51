// Every line below a CSV file's header is blank, a row of the result or an error.
#include "tests/train/io/csv_reading.h"

TAPE_SUITE(csv_rows);

Test(csv_rows, a_header_of_another_width_loses_no_row) {
  const char *const texts[] = {
      "a,b\n1.5,2,7\n3,4,8\n5,6,9\n",      "a,b,c,d\n1.5,2,7\n3,4,8\n5,6,9\n",
      "a,b\n1,2,3,4\n5,6,7,8\n",           "Title\na;b\n1,5;2;7\n3;4;8\n",
      "a,b\nann,1,2\nbob,3,4\n",           "a,b\n1,2\n3,4,5\n6,7,8\n",
      "a,b\n1,2,5\n2,3,5\n3,4,5\n",        "\"a\",\"b\"\n\"1.5\",2,7\n\"3\",4,8\n",
      "a,b\n1,2\n\nx,y,z\n3,4,5\n6,7,9\n",
  };
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    EXPECT_REFUSED(texts[i], "cells, but the table has");
    EXPECT_ERROR(READ_WITH(texts[i], .header = TG_CSV_YES), TG_ERROR_FILE, "cells, but the table has");
    EXPECT_ERROR(READ_WITH(texts[i], NAMES("b")), TG_ERROR_FILE, "");
  }
  EXPECT_ERROR(READ_WITH("a\n1.5,2\n3,4\n", .header = TG_CSV_YES), TG_ERROR_FILE, "could each be the header");
  EXPECT_ERROR(READ_WITH("# a b c\n1 2\n3 4\n", .header = TG_CSV_YES), TG_ERROR_FILE, "could each be the header");
  EXPECT_ERROR(READ_WITH("a,b\nx,y,z\np,q,r\n", .header = TG_CSV_YES), TG_ERROR_FILE, "line 1 has 2 cells");
}

Test(csv_rows, a_word_above_a_column_of_words_may_be_a_row) {
  EXPECT_ERROR(READ_WITH("ann,\nbob,3\ncy,4\n", NAMES("2")), TG_ERROR_FILE, "line 1 could be a header or data");
  EXPECT_ERROR(READ_WITH("ann,\nbob,3\n", NAMES("2"), .header = TG_CSV_NO), TG_ERROR_FILE, "line 1, column 2");
  EXPECT_VALUES(READ_WITH("Ages,\n,\nbob,3\ncy,4\n", NAMES("2")), 3, 4);
}

Test(csv_rows, reads_what_r_writes) {
  const char *const texts[] = {
      "\"len\" \"wt\"\n\"1\" 5.5 70\n\"2\" 6.5 80\n",
      "\"len\",\"wt\"\n\"1\",5.5,70\n\"2\",6.5,80\n",
      "\"len\";\"wt\"\n\"7\";5,5;70\n\"3\";6,5;80\n",
      "\"len\" \"wt\"\n\"1\" 5,5 70\n\"2\" 6,5 80\n",
      "\"len\"\t\"wt\"\n\"Fiat 128\"\t5.5\t70\n\"Volvo 142E\"\t6.5\t80\n",
      "\"note\" \"len\" \"wt\"\n\"1\" \"\" 5.5 70\n\"2\" \"a, b\" 6.5 80\n",
      "\"\",\"len\",\"wt\"\n\"1\",5.5,70\n\"2\",6.5,80\n",
      "\"note\" \"len\" \"wt\"\n\"1\" \"say \\\"hi\\\"\" 5.5 70\n\"2\" \"C:\\\" 6.5 80\n",
      "len wt\n1 5.5 70\n2 6.5 80\n",
      "len,wt\n1,5.5,70\n2,6.5,80\n",
      "len\twt\nFiat 128\t5.5\t70\nVolvo 142E\t6.5\t80\n",
  };
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    EXPECT_VALUES(READ_WITH(texts[i], NAMES("len", "wt")), 5.5, 70, 6.5, 80);
    EXPECT_VALUES(READ_WITH(texts[i], NAMES("wt"), .header = TG_CSV_YES), 70, 80);
    const tg_csv_columns columns = tg_read_csv_columns(t, FILE_OF(texts[i]), (tg_csv_options){0});
    cr_assert_eq(columns.rows, 2, "%s%s", texts[i], tg_tape_error(t));
    cr_expect_str_eq(columns.names.at[0], "1");
  }
  EXPECT_VALUES(READ_WITH("\"x\"\n\"1\" 250\n\"2\" 310\n", NAMES("x")), 250, 310);
}

Test(csv_rows, reads_what_numpy_writes) {
  const char *text = "# a b\n1.5 2\n3 4\n5 6\n";
  EXPECT_VALUES(READ_WITH(text, .delimiter = ' ', .header = TG_CSV_YES), 1.5, 2, 3, 4, 5, 6);
  EXPECT_VALUES(READ_WITH(text, .header = TG_CSV_NO), 1.5, 2, 3, 4, 5, 6);
  EXPECT_VALUES(READ_WITH(text, NAMES("b")), 2, 4, 6);
  EXPECT_VALUES(READ("# day sales\n1 250\n2 310\n"), 1, 250, 2, 310);
  EXPECT_VALUES(READ("# my data\n1.125\n2.250\n# end\n"), 1.125, 2.25);
  EXPECT_VALUES(READ("1.125 2.250\n"), 1.125, 2.25);
  EXPECT_VALUES(READ("# counts\n1,5\n2,5\n"), 1, 5, 2, 5);
  EXPECT_VALUES(READ_WITH("# a b\n# m kg\n1 2\n", NAMES("b")), 2);
  EXPECT_VALUES(READ_WITH("# a script\na b\n1 2\n", NAMES("a", "b")), 1, 2);
  EXPECT_VALUES(READ_WITH("# 2019 2020\n1 2\n", NAMES("2020")), 2);
}

Test(csv_rows, spaces_between_columns_do_not_fuse) {
  const char *const texts[] = {"day sales\n1 250\n2 310\n",    "1 250\n2 310\n",     "Sales\n1 250\n2 310\n",
                               "day sales\n1 250\n2 310\n3\n", "1 250,5\n2 310,5\n", "1,5 250,5\n2,5 310,5\n"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) EXPECT_REFUSED(texts[i], "set the option delimiter");
  EXPECT_VALUES(READ_WITH(texts[0], .delimiter = ' '), 1, 250, 2, 310);
  EXPECT_VALUES(READ_WITH(texts[0], .delimiter = ';'), 1250, 2310);
  EXPECT_VALUES(READ_WITH(texts[2], NAMES("sales")), 1250, 2310);
  EXPECT_VALUES(READ_WITH("Title\n1,5\n2,5\n", .header = TG_CSV_NO), 1, 5, 2, 5);
  EXPECT_VALUES(READ("day sales\n1 250\n2 31\n"), 1, 250, 2, 31);
  EXPECT_VALUES(READ("sales\n1 250\n2 310\n475\n"), 1250, 2310, 475);
  EXPECT_VALUES(READ("sales\n1\u00A0250\n2\u00A0310\n"), 1250, 2310);
  EXPECT_VALUES(READ("x,y\n1 250,5\n2 310,6\n"), 1250, 5, 2310, 6);
  EXPECT_VALUES(READ("  1\t 250\n  2\t 310\n"), 1, 250, 2, 310);
  EXPECT_VALUES(READ("1 ,250\n2 ,310\n"), 1, 250, 2, 310);
  EXPECT_VALUES(READ("1 250;5\n2 310;6\n"), 1250, 5, 2310, 6);
}

Test(csv_rows, a_line_that_is_not_blank_is_never_dropped) {
  EXPECT_REFUSED("x\n1\n\"\"\n3\n", "line 3, column 1 (x): the cell is empty");
  EXPECT_REFUSED("x\r\n1\r\n\" \"", "line 3, column 1 (x): the cell is empty");
  EXPECT_REFUSED("\"\"\n1\n3\n", "line 1, column 1: the cell is empty");
  EXPECT_REFUSED("x,y\n1,2\n\"\"\n3,4\n", "line 3 has 1 cell");
  EXPECT_REFUSED("x y\n1 2\n3 \"\"\n", "line 3, column 2 (y): the cell is empty");
  EXPECT_REFUSED("x,y\n1,2\n# note\n3,4\n", "line 3 has 1 cell");
  EXPECT_REFUSED("x,y\n1,2\n3,4\n#N/A,5\n", "line 4, column 1");
  EXPECT_REFUSED("x,y\n1,2\n3,4\nSource: a survey\n", "line 4 has 1 cell");
  EXPECT_REFUSED("x,y\n1,2\nx,y\n3,4\n5,6\n", "line 1 could be a header or data");
}

Test(csv_rows, asks_about_a_last_row_of_sums_in_any_language) {
  const char *const texts[] = {
      "x,y\n1.5,20\n2.25,31\n4,17\n3,12\n10.75,80\n",
      "Land;x\nNord;1.250,5\nOst;980,25\nGesamt;2.230,75\n",
      "name,x\na,10\nb,20\nc,30\n\u5408\u8A08,60\n",
      "x\n120\n83\n45\n248\n",
      "x,y\n0.33,2020\n0.33,2021\n0.33,2022\n0.33,2023\n0.33,2024\n1.67,\n",  // rounded for display
      "x,mean\n125,4\n-38,6\n471,8\n558,6\n",
      "x,y\n-5.5,3\n2.25,-8\n7,1\n3.75,-4\n",  // the signs make the sums small
      "x,y\n12,NA\n7,5\n31,9\n,16\n50,30\n",
  };
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    int64_t lines = 0;
    for (const char *at = texts[i]; *at; at++) lines += *at == '\n';
    EXPECT_ERROR(READ_WITH(texts[i], NAMES("x")), TG_ERROR_FILE, "set the option totals");
    cr_expect_eq(tg_read_csv_columns(t, FILE_OF(texts[i]), (tg_csv_options){.totals = TG_CSV_YES}).rows, lines - 2);
    cr_expect_eq(tg_read_csv_columns(t, FILE_OF(texts[i]), (tg_csv_options){.totals = TG_CSV_NO}).rows, lines - 1);
  }
  EXPECT_VALUES(READ_WITH("x,y\n1,5\n2,7\nSum,12\n", .totals = TG_CSV_YES), 1, 5, 2, 7);
  EXPECT_ERROR(READ_WITH("x\n1\n", .totals = TG_CSV_YES), TG_ERROR_FILE, "no data");
}

Test(csv_rows, leaves_alone_a_sum_that_chance_explains) {
  const char *const texts[] = {
      "1\n2\n3\n",
      "1,10,100\n2,20,200\n3,30,300\n",
      "1,2\n3,4\n4,6\n",
      "0,0\n0,0\n0,0\n",
      "1,0\n0,1\n1,1\n",
      "5.25,7\n5.25,7\n",
      "1\n2\n4\n8\n16\n32\n64\n128\n256\n512\n",
      "1\n-1\n1\n1\n-1\n1\n",
      "0\n0.866\n0.866\n0\n-0.866\n-0.866\n0\n",  // a period of a sine
      "n,x\na,5\nTotal,2\n",
  };
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    cr_expect_gt(tg_read_csv_columns(t, FILE_OF(texts[i]), (tg_csv_options){0}).rows, 1, "%s", texts[i]);
    tg_tape_clear_error(t);
  }
}

static bool is_refused(const double *cells, int rows, int columns) {
  char text[4000], *end = text;
  for (int i = 0; i < rows * columns; i++) end += sprintf(end, "%.2f%c", cells[i], (i + 1) % columns ? ',' : '\n');
  const bool refused = !tg_read_csv_columns(t, FILE_OF(text), (tg_csv_options){0}).rows;
  tg_tape_clear_error(t);
  return refused;
}

Test(csv_rows, tells_random_tables_from_their_totals) {
  int false_alarms = 0, missed = 0;
  for (int trial = 0; trial < 400; trial++) {
    const int rows = 4 + trial % 23, columns = 2 + trial % 5;
    double cells[200] = {0};
    const double *random = tg_data_f64(tg_uniform(t, TG_F64, TG_DIMS(200), trial % 2 ? -50 : 0, 100));
    for (int i = 0; i < rows * columns; i++) cells[i] = random[i], cells[rows * columns + i % columns] += random[i];
    false_alarms += is_refused(cells, rows, columns);
    missed += !is_refused(cells, rows + 1, columns);
  }
  cr_expect(false_alarms == 0 && missed == 0, "%d false alarms, %d missed", false_alarms, missed);
}
