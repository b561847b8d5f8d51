// NAME.c: the constants, the helpers, the steps, and the two functions.
#include <inttypes.h>

#include "program/export/export.h"

enum { LINE_WIDTH = 100, BYTES_AT_ONCE = 1 << 16 };

static const char PREAMBLE[] =
    "#include <math.h>\n"
    "#include <stddef.h>\n"
    "#include <stdint.h>\n"
    "#include <string.h>\n"
    "\n"
    "#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__\n"
    "#error \"This code relies on infinities and NaN. Build it without -ffast-math.\"\n"
    "#endif\n"
    "\n"
    "#if defined(__cplusplus) || defined(_MSC_VER)\n"
    "#define restrict __restrict\n"
    "#endif\n"
    "\n"
    "// Each step keeps a stack frame of its own, so that the frames do not add up.\n"
    "#ifdef __GNUC__\n"
    "#define STEP static __attribute__((noinline))\n"
    "#else\n"
    "#define STEP static\n"
    "#endif\n";

static void flush(c_text *text, writer *out) {
  tgi_write_bytes(out, text_of(text), text->length);
  text->length = 0;
}

static void write_constant(c_text *text, writer *out, const named_array *array) {
  if (array->about) tgi_put(text, "\n// %s", array->about);
  tgi_put(text, "\nstatic const %s %s[%" PRId64 "] = {%s", tgi_c_type(array->dtype), array->name, array->count,
          array->data ? "" : "0");
  for (int64_t i = 0, column = LINE_WIDTH; array->data && i < array->count && !failed(text->tape); i++) {
    if (text->length > BYTES_AT_ONCE) flush(text, out);
    const size_t start = text->length;
    if (column >= LINE_WIDTH) tgi_put_bytes(text, "\n ", 2), column = 0;
    tgi_put_bytes(text, " ", 1);
    tgi_put_element(text, array->dtype, element_at(array->data, array->dtype, i), true);
    tgi_put_bytes(text, ",", 1);
    column += (int64_t)(text->length - start);
  }
  tgi_put(text, "%s};\n", array->data ? "\n" : "");
}

static void put_init(const exporter *e, c_text *to) {
  tgi_put(to, "\nvoid %s_init(%s_state *state) {\n  memset(state, 0, sizeof *state);\n", e->module.name,
          e->module.name);
  for (const named_array *each = e->members.first; each; each = each->next) {
    if (each->first)
      tgi_put(to, "  memcpy(%sstate->%s, %s, sizeof %s);\n", each->is_scalar ? "&" : "", each->name, each->first->name,
              each->first->name);
  }
  tgi_put(to, "}\n");
}

static void put_backups(exporter *e, c_text *to, bool restores) {
  for (const change *each = e->changes; each; each = each->next) {
    if (!each->backup) continue;
    const char *own = tgi_c_address(e, &each->whole),
               *backup = tgi_c_format(&e->module, "state->%s", each->backup->name);
    tgi_put(to, "%smemcpy(%s, %s, sizeof %s);\n", restores ? "    " : "  ", restores ? own : backup,
            restores ? backup : own, backup);
  }
}

static void put_run_body(exporter *e, c_text *to) {
  put_backups(e, to, false);
  if (e->part_count) {
    tgi_put(to, "%s  if (error) {\n", text_of(&e->calls));
    put_backups(e, to, true);
    tgi_put(to, "    return error;\n  }\n");
  }
  for (int i = 0; i < e->plan->output_count; i++) {
    const plan_step *s = tgi_output_step(e, i);
    if (s && s->operands->count)
      tgi_put(to, "  memcpy(output%d, %s, %zu);\n", i, tgi_c_address(e, s->operands), bytes_of(s->operands));
  }
  if (e->plan->draws)
    tgi_put(to, "  state->random[2] = (int64_t)((uint64_t)state->random[2] + %" PRIu64 ");\n", e->plan->draws);
}

static void put_unless_used(c_text *to, const char *body, const char *parameter) {
  if (!tgi_find_word(body, body, parameter)) tgi_put(to, "  (void)%s;\n", parameter);
}

void tgi_write_run(exporter *e) {
  c_text *to = &e->functions;
  SCOPED_TEXT(body, e->tape);
  put_run_body(e, &body);
  tgi_put(to, "\n// ---- The interface ----\n");
  put_init(e, to);
  tgi_put(to, "\n");
  tgi_put_run_head(e, to);
  tgi_put(to, " {\n");
  put_unless_used(to, text_of(&body), "state");
  for (int i = 0; i < e->plan->input_count; i++)
    put_unless_used(to, text_of(&body), tgi_c_format(&e->module, "input%d", i));
  for (int i = 0; i < e->plan->output_count; i++)
    put_unless_used(to, text_of(&body), tgi_c_format(&e->module, "output%d", i));
  tgi_put(to, "%s  return 0;\n}\n", text_of(&body));
}

void tgi_write_source(exporter *e, writer *out) {
  SCOPED_TEXT(text, e->tape);
  tgi_put(&text, "// Written by tapegrad's tg_export_c. A ' marks a gradient.\n#include \"%s.h\"\n\n%s", e->module.name,
          PREAMBLE);
  if (e->constants.first) tgi_put(&text, "\n// ---- Constants ----\n");
  for (const named_array *each = e->constants.first; each; each = each->next) write_constant(&text, out, each);
  if (e->module.helpers.length) tgi_put(&text, "\n// ---- Helpers ----\n%s", text_of(&e->module.helpers));
  if (e->part_count) tgi_put(&text, "\n// ---- Steps ----\n");
  flush(&text, out);
  flush(&e->functions, out);
}
