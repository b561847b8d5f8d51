// tapegrad ops
#include <string.h>

#include "cli/commands.h"
#include "cli/functions.h"

enum { CALL_WIDTH = 24 };

static void print_function(tg_tape *tape, const tg_elementwise_info *function) {
  const int variables = function->inputs - function->parameters;
  const bool is_choice = strcmp(function->name, "where") == 0;
  char names[MOST_ARGUMENTS][2] = {"c"};
  tg_tensor inputs[MOST_ARGUMENTS];
  int width = printf("%s(", function->name);
  for (int i = 0; i < function->inputs; i++) {
    if (i >= is_choice) names[i][0] = i < variables ? 'x' + i - is_choice : 'a' + i - variables;
    inputs[i] = tg_label(tg_full(tape, TG_F64, TG_NO_DIMS, 0.5), names[i]);
    width += printf("%s%s", names[i], i + 1 < function->inputs ? ", " : ")");
  }
  if (is_choice) inputs[0] = tg_label(tg_full(tape, TG_BOOL, TG_NO_DIMS, 1), names[0]);
  const tg_tensor y = tg_elementwise(function->name, inputs, function->inputs);
  if (tg_dtype_of(y) == TG_BOOL) {
    printf("%*s  true or false, with no slope\n", CALL_WIDTH - width, "");
    return;
  }
  for (int i = is_choice; i < variables && i < function->inputs; i++, width = 0) {
    printf("%*s  d/d%s = ", CALL_WIDTH - width, "", names[i]);
    tg_explain_slope(y, i, stdout);
    putchar('\n');
  }
}

int ops_command(request *asked) {
  function_table functions;
  list_functions(&functions);
  const token first = read_token(asked->expression);
  for (token name = first; name.kind != TOKEN_END; name = token_after(name)) {
    const tg_elementwise_info *function = find_function(&functions, name);
    if (!function || is_extra_function(function->name)) {
      return refuse("\"%.*s\" is not an elementwise operation; `tapegrad ops` lists them", name.length, name.start);
    }
    print_function(asked->tape, function);
  }
  if (first.kind != TOKEN_END) return 0;
  for (int i = 0; i < functions.count; i++) {
    if (!is_extra_function(functions.at[i].name)) print_function(asked->tape, &functions.at[i]);
  }
  fputs("\nExpressions also take:", stdout);
  for (int i = 0; i < functions.count; i++) {
    if (is_extra_function(functions.at[i].name)) printf(" %s", functions.at[i].name);
  }
  putchar('\n');
  return 0;
}
