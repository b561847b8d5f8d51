// CSV files as people save them: each gives the clean file's numbers, or an error that names the cause.
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/train/io/csv_reading.h"

TAPE_SUITE(csv);

static void expect_clean_table(const char *text, tg_csv_options options) {
  const tg_tensor table = tg_read_csv(t, FILE_OF(text), TG_F64, options);
  cr_expect_eq(tg_tape_status(t), TG_OK, "%s\n%s", text, tg_tape_error(t));
  const char *problem = compare_tensors(table, TENSOR(TG_F64, TG_DIMS(2, 2), 1.5, -2, 1234.25, 40), 0);
  cr_expect(!*problem, "%s\n%s", text, problem);
  tg_tape_clear_error(t);
}

Test(csv, reads_every_form_of_a_table_with_a_header) {
  const char *const forms[] = {
      "x,y\n1.5,-2\n1234.25,40\n",
      "X,Y\r\n1.5,-2\r\n1234.25,40",
      "x,y\r1.5,-2\r1234.25,40\r",
      "\uFEFF\"x\",\"y\"\n\"1.5\",\"-2\"\n\"1,234.25\",\" 40 \"\n",
      "\n,\nx,y\n\n1.5,-2\n , \n\"\",\"\"\n1234.25,40\n,\n\n\x1A",
      " x , y \n +1.5 , -2.\n1.23425E+3,\u00A04e1\n",
      "x\ty\n1.5\t-2\n1234.25\t40\n",
      "x\ty\n1,5\t-2\n1 234,25\t40\n",
      "x|y\n1.5|\u22122\n1'234.25|40\n",
      "x;y\n1,5;-2\n1.234,25;40,0\n",
      "x;y\n1.5;-2\n1234.25;40\n",
      "x,y\n\"1,5\",-2\n\"1234,25\",40\n",
      "x,y,\n1.5,-2,\n1234.25,40,\n",
      "x,y\n1.5,-2,\n1234.25,40,\n",
      ",x,y\n,1.5,-2\n,1234.25,40\n",
      "Results\nx,y\n1.5,-2\n1234.25,40\n",
      "Results,\n,\nx,y\n1.5,-2\n1234.25,40\n",
      "Results,,\n,x,y\n,1.5,-2\n,1234.25,40\n",
      "2024\nx,y\n1.5,-2\n1234.25,40\n",
      "x,\nx,y\n1.5,-2\n1234.25,40\n",
      "Results, all of them\n\nx,y\n1.5,-2\n1234.25,40\n",
      "Results, 2024\nx,y\n1.5,-2\n1234.25,40\n",
      "The \"best\" run; a, b, c\n# made on 2024-01-31\n# by a script\nx,y\n1.5,-2\n1234.25,40\n",
      "# x,y\n1.5,-2\n1234.25,40\n",
      "X,2024\nx,y\n1.5,-2\n1234.25,40\n",
      "x y\n1.5 -2\n1234.25 40\n",
      "Results, 2024\n   x    y\n  1.5  -2\n1234.25  40\n",
      "# run 7\n# first try\n# x y\n1.500e+00 -2.000e+00\n1.23425e+03 4.000e+01\n# 2 rows\n#\n# the \"end\"\n",
      "# x,y\n1.5,-2\n1234.25,40\n# 1,2\n",
      "\"x\" \"y\"\n1.5 -2\n1234.25 40\n",
      "sep=^\nx^y\n1.5^-2\n1234.25^40\n",
      "sep=;\nx;y\n1,5;-2\n1234,25;40\n",
      "Results, north, south\nx;y\n1,5;-2\n1234,25;40\n",
  };
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    expect_clean_table(forms[i], (tg_csv_options){0});
    expect_clean_table(forms[i], (tg_csv_options){NAMES("x", "y")});
  }
}

Test(csv, reads_every_form_of_a_table_without_one) {
  const char *const forms[] = {"1.5,-2\n1234.25,40",      "\uFEFF1.5,-2\n1234.25,40",
                               "1,5;-2\n1234,25;40,0\n",  "Results\n1.5,-2\n1234.25,40\n",
                               "1.5 -2\n1234.25 40\n",    "# a, b, c\n1.5,-2\n1234.25,40\n# end",
                               ",1.5,-2,\n,1234.25,40,\n"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
    expect_clean_table(forms[i], (tg_csv_options){0});
    expect_clean_table(forms[i], (tg_csv_options){NAMES("1", "2")});
  }
  EXPECT_VALUES(READ("1,5;2,5"), 1.5, 2.5);
  EXPECT_VALUES(READ("0,1,2\n3,4,5"), 0, 1, 2, 3, 4, 5);
  EXPECT_VALUES(READ("sep=,\nx\n1\n"), 1);
  EXPECT_SHAPE(READ("7"), TG_DIMS(1, 1));
  EXPECT_VALUES(READ("My numbers\nx\n1\n2\n"), 1, 2);
}

Test(csv, follows_its_options) {
  expect_clean_table("  x   y\n 1.5  -2\n1234.25 40 \n", (tg_csv_options){.delimiter = ' '});
  expect_clean_table("9,9\n8,8\n1.5,-2\n1234.25,40", (tg_csv_options){.skip_lines = 2});
  expect_clean_table("Title\n2019,2020\n1.5,-2\n1234.25,40", (tg_csv_options){.header = TG_CSV_YES});
  EXPECT_ERROR(READ_WITH("x,y\n1,2", .header = TG_CSV_NO), TG_ERROR_FILE, "line 1, column 1: \"x\" is not a number");
  EXPECT_ERROR(READ_WITH("1,2", .skip_lines = INT32_MAX), TG_ERROR_FILE, "no rows");
  const tg_csv_options bad[] = {{.delimiter = '"'}, {.decimal = ';'},    {.skip_lines = -1},     {.header = 3},
                                {NAMES("x", NULL)}, {.column_count = 1}, {.classes = {NULL, 2}}, {.totals = -1}};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    EXPECT_ERROR(tg_read_csv(t, FILE_OF("1"), TG_F32, bad[i]), TG_ERROR_ARGUMENT, "the option");
  }
  EXPECT_ERROR(READ_AS(99, "1", 0), TG_ERROR_DTYPE, "99");
}

Test(csv, chooses_columns_by_name) {
  const char *text = "id,Note,\u00C9l\u00E8ve,x,X,n,n\n1,\"a, \"\"b\"\"\nc;d\",2,3,4,5,6\n7,,8,9,10,11,12\n";
  EXPECT_VALUES(READ_WITH(text, NAMES("\u00E9L\u00C8VE", "ID", "X", "x", "id")), 2, 1, 4, 3, 1, 8, 7, 10, 9, 7);
  EXPECT_ERROR(READ_WITH(text, NAMES("n")), TG_ERROR_FILE, "columns 6 and 7 are both called \"n\"");
  EXPECT_ERROR(READ_WITH(text, NAMES("age")), TG_ERROR_FILE,
               "no column \"age\"; the header at line 1 has \"id\", \"Note\"");
  EXPECT_ERROR(READ_WITH("1,2", NAMES("age")), TG_ERROR_FILE, "no header, so they are \"1\" to \"2\"");
  EXPECT_VALUES(READ_WITH("place,2019,2020\nhere,5,6\n", NAMES("2020")), 6);
  EXPECT_VALUES(READ_WITH("a,1\nb,2\n", NAMES("2")), 1, 2);
  EXPECT_VALUES(READ_WITH(",x\n0,5\n1,6\n", NAMES("x")), 5, 6);
  EXPECT_VALUES(READ_WITH("1,a;b,2\n3,c;d,4\n", NAMES("1", "3")), 1, 2, 3, 4);
  EXPECT_VALUES(READ_WITH("a, b;1,5\nc, d;2,5\n", NAMES("2")), 1.5, 2.5);
}

Test(csv, finds_a_header_below_notes_that_look_like_data) {
  const char *sheet = "Survey,,\nExported,2024-01-31,\n,,\nname,age,kg\na,1,2\nb,3,4\n";
  EXPECT_VALUES(READ_WITH(sheet, NAMES("age")), 1, 3);
  EXPECT_VALUES(READ_WITH(sheet, NAMES("kg", "age")), 2, 1, 4, 3);
  cr_expect_eq(tg_read_csv_columns(t, FILE_OF(sheet), (tg_csv_options){0}).rows, 2);
  const char *titled = "Sales, 2024\nname,age\na,1\nb,2\nc,3\n";
  EXPECT_VALUES(READ_WITH(titled, NAMES("age")), 1, 2, 3);
  EXPECT_ERROR(READ_WITH(titled, NAMES("2")), TG_ERROR_FILE, "set the option skip_lines");
  EXPECT_ERROR(READ_WITH("name,x\na,1\nb,oops\nc,3\nd,4\n", NAMES("b")), TG_ERROR_FILE, "no column \"b\"");
}

Test(csv, tells_the_delimiter_from_other_commas) {
  EXPECT_VALUES(READ_WITH("land\tpeople\nA\t67,390,000\nB\t83,240,000\n", NAMES("people")), 67390000, 83240000);
  EXPECT_VALUES(READ_WITH("A;1,000,000\nB;2,000,000\n", NAMES("2")), 1e6, 2e6);
  EXPECT_VALUES(READ_WITH("x,\ty\n1,\t2\n3,\t4\n", NAMES("x")), 1, 3);
  EXPECT_ERROR(READ_WITH("x y\na 2\n", NAMES("y")), TG_ERROR_FILE, "set the option delimiter");
}

Test(csv, never_guesses_between_decimals_and_thousands) {
  EXPECT_VALUES(READ("x,y\n1.234,5\n"), 1.234, 5);
  EXPECT_VALUES(READ("x;y\n1.234;0.5\n"), 1.234, 0.5);
  EXPECT_VALUES(READ("x;y\n1.234;0,5\n1,234;0\n"), 1234, 0.5, 1.234, 0);
  EXPECT_VALUES(READ("x,y\n\"1,234\",0.5\n"), 1234, 0.5);
  EXPECT_REFUSED("x;y\n1.234;5\n", "line 2, column 1 (x): the mark in \"1.234\" could be");
  EXPECT_REFUSED("x\ty\n1,234\t5\n", "set the option decimal");
  EXPECT_REFUSED("x,y\n\"1,234\",5\n", "set the option decimal");
  EXPECT_REFUSED("x;y;z\n1.234;0.5;0,5\n", "set the option decimal");
  EXPECT_REFUSED("x;y\n1.5;1\n2,5;1\n", "line 3, column 1 (x): \"2,5\" does not have the decimal point");
  EXPECT_REFUSED("x;y\n1,23,4;1\n", "not a number");
  EXPECT_VALUES(READ_WITH("x;y\n1.234;5\n", .decimal = ','), 1234, 5);
  EXPECT_VALUES(READ_WITH("x;y\n1.234;5\n", .decimal = '.'), 1.234, 5);

  EXPECT_REFUSED("x\n1,5\n2,5\n", "the header of one with decimal commas");
  EXPECT_REFUSED("x\n1,5\n2\n3\n", "if the commas are decimal ones");
  EXPECT_REFUSED("x,y\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 cells, but the table has 4 columns");
  EXPECT_VALUES(READ_WITH("x\n1,5\n2\n3,5\n", .decimal = ','), 1.5, 2, 3.5);
  EXPECT_VALUES(READ_WITH("x\n1,5\n2,5\n", .decimal = '.'), 1, 5, 2, 5);
}

Test(csv, never_takes_data_for_a_header_or_a_title) {
  EXPECT_REFUSED("1,oops\n3,4\n5,6\n", "line 1 could be a header or data");
  EXPECT_REFUSED("NA,n/a\n3,4\n5,6\n", "line 1, column 1: \"NA\"");
  EXPECT_REFUSED("$1,2%\n3,4\n5,6\n", "line 1, column 1: \"$1\"");
  EXPECT_REFUSED("1O\n2\n3\n", "line 1, column 1: \"1O\"");
  EXPECT_REFUSED("1\n3,4.5\n5,6\n", "line 1 has 1 cell, but the table has 2 columns");
  EXPECT_REFUSED("1,\n3,4\n5,6\n", "line 1, column 2: the cell is empty");
  EXPECT_REFUSED("1,2,3\n4,5\n6,7\n", "line 1 has 3 cells");
  EXPECT_REFUSED("x,y\nm,kg\n3,4\n5,6\n", "line 1 and line 2 could each be the header");
  EXPECT_REFUSED("x,y\nfoo,\n3,4\n5,6\n", "line 2, column 1 (x): \"foo\"");
  EXPECT_REFUSED("0,1,2\n0.5,1.5,2.5\n", "counts from 0");
}

Test(csv, gives_the_line_and_column_of_a_bad_cell) {
  EXPECT_REFUSED("x,y\n1,2\n\n3,\n", "line 4, column 2 (y): the cell is empty");
  EXPECT_REFUSED("x,y\r\n1,2\r\n3,4x\r\n", "line 3, column 2 (y): \"4x\" is not a number");
  EXPECT_ERROR(READ_WITH("x,note\n1,\"a\nb\"\n?,c\n", NAMES("x")), TG_ERROR_FILE, "line 4, column 1");
  const char *const cells[] = {"nan", "inf", "0x10", "1e", "--1", "1.2.3", "12%", "(5)", "1 2", "2024-01-31", "1e999"};
  for (size_t i = 0; i < sizeof cells / sizeof *cells; i++) {
    char text[100];
    snprintf(text, sizeof text, "x,y\n1,2\n3,4\n5,%s\n", cells[i]);
    EXPECT_REFUSED(text, "line 4, column 2");
  }
  EXPECT_REFUSED("x,y\n1,cat\n", "tg_read_csv_classes");
  EXPECT_REFUSED("x:y\n1:2\n", "set the option delimiter");
}

Test(csv, names_what_is_wrong_with_the_file) {
  EXPECT_REFUSED("x,y\n1,2\n3\n4,5\n", "line 3 has 1 cell, but the table has 2 columns");
  EXPECT_ERROR(READ_WITH("x,y,z\n1,2,3\n4,6\n7,8,9\n", NAMES("y")), TG_ERROR_FILE, "line 3 has 2 cells");
  EXPECT_REFUSED("x,y\n1,2\n3,4\"\n", "line 3 has a stray quote");
  EXPECT_REFUSED("x,y\n1,2\n3,\"4\n5,6\n", "line 3 opens a quote");
  EXPECT_REFUSED("\"x,y\n1,2\n", "line 1 opens a quote");
  EXPECT_REFUSED("x,y\n", "no data below line 1");
  EXPECT_REFUSED("\n,,\n", "no rows");
  EXPECT_REFUSED("PK\3\4", "workbook");
  EXPECT_ERROR(tg_read_csv(t, scratch_file("a", BYTES("\xFF\xFEx\0\n\0")), TG_F32, (tg_csv_options){0}), TG_ERROR_FILE,
               "UTF-16");
  cr_expect_eq(tg_tape_mark(t).index, 0, "a failed read left a tensor behind");
}

Test(csv, holds_each_number_exactly_or_refuses) {
  const int64_t *wide = tg_data_i64(READ_AS(TG_I64, "9223372036854775807,-9007199254740993,1e3,2.0", 0));
  cr_assert(wide && wide[0] == INT64_MAX && wide[1] == -9007199254740993 && wide[2] == 1000 && wide[3] == 2);
  EXPECT_VALUES(READ_AS(TG_F32, "1.00000005960464477539062500000000001", 0), 1 + 0x1p-23);  // a tie, if rounded twice
  EXPECT_VALUES(READ_AS(TG_BOOL, "0,1", 0), 0, 1);
  EXPECT_ERROR(READ_AS(TG_I64, "9223372036854775808", 0), TG_ERROR_FILE, "i64 cannot hold");
  EXPECT_ERROR(READ_AS(TG_I64, "9007199254740993.0", 0), TG_ERROR_FILE, "i64 cannot hold");
  EXPECT_ERROR(READ_AS(TG_I32, "1.5", 0), TG_ERROR_FILE, "i32 cannot hold 1.5");
  EXPECT_ERROR(READ_AS(TG_U8, "256", 0), TG_ERROR_FILE, "u8 cannot hold 256");
  EXPECT_ERROR(READ_AS(TG_BOOL, "2", 0), TG_ERROR_FILE, "bool cannot hold 2");
  EXPECT_ERROR(READ_AS(TG_F16, "70000", 0), TG_ERROR_FILE, "f16 cannot hold");
}

Test(csv, reads_a_long_file_plain_or_gzipped_and_gives_back_its_memory) {
  enum { ROWS = 20000 };
  char *text = malloc((size_t)ROWS * 32), *end = text + sprintf(text, "i;half\n");
  for (int i = 0; i < ROWS; i++) end += sprintf(end, "%d;%d,%d\n", i, i / 2, i % 2 * 5);
  for (int gzip = 0; gzip < 2; gzip++) {
    const size_t held = tg_tape_memory(t);
    const char *path = (gzip ? scratch_gzip : scratch_file)("long", text, (size_t)(end - text));
    const tg_tensor table = tg_read_csv(t, path, TG_F32, (tg_csv_options){0});
    cr_expect_lt(tg_tape_memory(t) - held, 2 * ROWS * sizeof(float) + 100000);
    EXPECT_VALUES(tg_sum(tg_cast(table, TG_F64)), 1.5 * ROWS * (ROWS - 1) / 2);
  }
  free(text);
}

Test(csv, refuses_what_is_past_a_limit) {
  cr_assert_eq(truncate(FILE_OF("1"), (1 << 30) + 1), 0);
  EXPECT_ERROR(tg_read_csv(t, scratch_path("a.csv"), TG_F32, (tg_csv_options){0}), TG_ERROR_FILE, "limit of 1 GiB");
  cr_expect_lt(tg_tape_peak_memory(t), 1 << 20);
  char *text = calloc((16 << 20) + 2, 1);
  for (int i = 0; i < 2000002; i++) text[i] = i % 2 ? ',' : '1';
  EXPECT_ERROR(READ_WITH(text, .delimiter = ','), TG_ERROR_FILE, "1000001 columns");
  memset(text, '1', (16 << 20) + 1);
  EXPECT_REFUSED(text, "longer than 16 MiB");
  free(text);
}

Test(csv, leaves_the_threads_locale_as_it_was) {
  const locale_t mine = newlocale(LC_ALL_MASK, "C.UTF-8", (locale_t)0);
  const locale_t before = uselocale(mine);
  EXPECT_VALUES(READ("1.5"), 1.5);
  EXPECT_REFUSED("1.5x", "");
  cr_expect_eq(uselocale(before), mine);
  freelocale(mine);
}
