// tg_write_report, read back by a JSON parser.
#include <jansson.h>

#include "tests/support/expect.h"

static json_t *written(const tg_check_report *report, const char *name) {
  char *text;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  cr_assert_eq(tg_write_report(report, name, out), TG_OK);
  fclose(out);
  cr_expect_eq(strchr(text, '\n'), text + length - 1, "%s", text);
  json_t *value = json_loads(text, 0, NULL);
  cr_assert(value, "%s", text);
  free(text);
  return value;
}

Test(report, is_one_line_of_json_with_every_field) {
  const tg_check_report report = {
      TG_CHECK_FAILED,          "my \"op\"", 1,   2, TG_DIMS(3, 17), 5000000000, 4, 3, NAN, 0.1, 1e-300,
      "a\\b ± c\nd\t</script>", 7,           0.25};
  json_t *got = written(&report, "\"}\n"),
         *expected = json_loads(
             "{\"name\": \"\\\"}\\n\", \"verdict\": \"FAILED\", \"op\": \"my \\\"op\\\"\", \"input\": 1, \"order\": 2,"
             "\"position\": [3, 17], \"checked\": 5000000000, \"failed\": 4, \"kinks\": 3, \"analytic\": null,"
             "\"numeric\": 0.1, \"numeric_error\": 1e-300, \"message\": \"a\\\\b \\u00b1 c\\nd\\t</script>\","
             "\"unresolved\": 7, \"resolution\": 0.25}",
             0, NULL);
  cr_expect(json_equal(got, expected));
  json_decref(got);
  json_decref(expected);
}

Test(report, stays_json_whatever_its_text_holds) {
  tg_check_report report = {.op = "caf\xE9"};
  memset(report.message, 'x', sizeof report.message);
  json_t *got = written(&report, NULL);
  cr_expect(json_is_null(json_object_get(got, "name")));
  cr_expect_str_eq(json_string_value(json_object_get(got, "op")), "caf?");
  cr_expect_eq(json_string_length(json_object_get(got, "message")), sizeof report.message);
  json_decref(got);
}

Test(report, says_when_it_was_not_written) {
  const tg_check_report report = {TG_CHECK_PASSED};
  char room[20];
  FILE *small = fmemopen(room, sizeof room, "w");
  cr_expect_eq(tg_write_report(&report, "name", small), TG_ERROR_FILE);
  cr_expect_eq(tg_write_report(NULL, "name", small), TG_ERROR_ARGUMENT);
  cr_expect_eq(tg_write_report(&report, "name", NULL), TG_ERROR_ARGUMENT);
  fclose(small);
}
