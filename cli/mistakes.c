// Names the cause of a mistake, and suggests what was meant.
#include <stdarg.h>
#include <string.h>

#include "cli/reader.h"

enum { LONGEST_QUOTED = 40, CONTEXT_BYTES = 60 };

// The two arguments of a "%.*s".
#define QUOTED(t) ((t).length < LONGEST_QUOTED ? (t).length : LONGEST_QUOTED), (t).start

tg_tensor complain(reader *r, token at, const char *format, ...) {
  if (r->failed) return TG_NONE;
  r->failed = true;
  r->problem->start = (int)(at.start - r->text);
  r->problem->length = at.length;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(r->problem->message, sizeof r->problem->message, format, arguments);
  va_end(arguments);
  r->next = read_token(r->text + strlen(r->text));
  return TG_NONE;
}

static tg_tensor complain_of_character(reader *r) {
  static const char *const ADVICE[][2] = {
      {"%", "for a remainder, write remainder(a, b)"},
      {"!", "there is no factorial, and \"not equal\" is !="},
      {"'\"`", "write the function itself, with no quotes or primes inside it; --order 2 gives a second derivative"},
      {"\\$", "write it without LaTeX, as in sin(x)/2"},
      {"?:", "for a choice, write where(x > 0, a, b)"},
      {".", "write a number as 0.5, a range as -3..3, and a function with no prefix, as in sin(x)"},
  };
  const token at = r->next;
  for (size_t i = 0; i < sizeof ADVICE / sizeof *ADVICE; i++) {
    if (strchr(ADVICE[i][0], *at.start))
      return complain(r, at, "\"%c\" has no meaning here; %s", *at.start, ADVICE[i][1]);
  }
  return complain(r, at, "this character has no meaning here; the operators are + - * / ^ and the comparisons");
}

tg_tensor complain_after_value(reader *r, const char *wanted) {
  const token at = r->next;
  if (at.kind == TOKEN_UNKNOWN) return complain_of_character(r);
  if (at.kind == TOKEN_NUMBER)
    return complain(r, at, "an operator is missing before this number; did you mean * or ^?");
  if (is_symbol(at, "=")) return complain(r, at, "to compare, write ==; a value such as x=2 goes after the expression");
  if (is_symbol(at, ",") && r->last.kind == TOKEN_NUMBER && token_after(at).kind == TOKEN_NUMBER) {
    return complain(r, at, "write a decimal with a point, as in 1.5, or a vector in brackets, as in [1, 5]");
  }
  if (wanted) return complain(r, at, "expected %s here", wanted);
  if (is_symbol(at, ")") || is_symbol(at, "]"))
    return complain(r, at, "this closes nothing; remove it, or open it earlier");
  return complain(r, at, "\"%.*s\" does not belong here; expected an operator such as + or *", QUOTED(at));
}

tg_tensor complain_of_no_value(reader *r) {
  if (r->next.kind == TOKEN_UNKNOWN) return complain_of_character(r);
  if (!r->last.length) return complain(r, r->next, "expected a number, a name or \"(\" to start with, as in x^2 + 1");
  return complain(r, r->next, "expected a number, a name or \"(\" after \"%.*s\"", QUOTED(r->last));
}

assignment *find_given(const reader *r, token name) {
  assignment *found = NULL;
  for (int i = 0; r->given && i < r->given->count; i++) {
    assignment *each = &r->given->at[i];
    if (is_word(name, each->name) && (!found || strncmp(name.start, each->name, (size_t)name.length) == 0))
      found = each;
  }
  return found;
}

// "sinx" and "xy" are two known names run together.
static bool suggest_split(reader *r, token name) {
  for (int cut = name.length - 1; cut > 0 && name.length <= LONGEST_QUOTED; cut--) {
    const token head = {TOKEN_NAME, name.start, cut}, tail = {TOKEN_NAME, name.start + cut, name.length - cut};
    const bool tail_is_number = read_token(tail.start).kind == TOKEN_NUMBER;
    if (find_function(&r->functions, head) && find_given(r, tail)) {
      complain(r, name, "unknown name \"%.*s\"; did you mean %.*s(%.*s)?", QUOTED(name), QUOTED(head), QUOTED(tail));
    } else if (find_given(r, head) && (find_given(r, tail) || find_function(&r->functions, tail) || tail_is_number)) {
      complain(r, name, "unknown name \"%.*s\"; did you mean %.*s%c%.*s?", QUOTED(name), QUOTED(head),
               tail_is_number ? '^' : '*', QUOTED(tail));
    }
  }
  return r->failed;
}

// Lists the functions, or the given names, that are the fewest slips away. False if none is near.
static bool find_nearest(const reader *r, token name, bool of_functions, char *list, size_t room) {
  const int count = of_functions ? r->functions.count : r->given ? r->given->count : 0;
  const int most_slips = name.length < 3 ? 0 : name.length < 5 ? 1 : 2;
  size_t used = 0;
  for (int slips = 1; slips <= most_slips && !used; slips++) {
    for (int i = 0; i < count && used < room; i++) {
      const char *known = of_functions ? r->functions.at[i].name : r->given->at[i].name;
      if (typing_distance(name, known) == slips)
        used += (size_t)snprintf(list + used, room - used, "%s%s", used ? " or " : "", known);
    }
  }
  return used > 0;
}

tg_tensor complain_of_name(reader *r, token name) {
  const token after = token_after(name);
  if (*after.start == '.' && after.kind == TOKEN_UNKNOWN) {
    return complain(r, name, "leave out \"%.*s.\": functions need no prefix", QUOTED(name));
  }
  if (suggest_split(r, name)) return TG_NONE;
  const bool is_call = is_symbol(after, "(");
  char nearest[128];
  if (find_nearest(r, name, is_call, nearest, sizeof nearest)) {
    return complain(r, name, "unknown %s \"%.*s\"; did you mean %s?", is_call ? "function" : "name", QUOTED(name),
                    nearest);
  }
  if (is_call) return complain(r, name, "unknown function \"%.*s\"; `tapegrad ops` lists them", QUOTED(name));
  if (!r->given)
    return complain(r, name, "a value is made of numbers, pi and e, and \"%.*s\" is none of them", QUOTED(name));
  return complain(r, name, "%.*s has no value; give one after the expression, as in %.*s=2", QUOTED(name),
                  QUOTED(name));
}

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

void print_mistake(const char *text, const mistake *problem, FILE *out) {
  const char *place = text + problem->start;
  const char *from = problem->start > CONTEXT_BYTES ? place - CONTEXT_BYTES : text,
             *to = place + strnlen(place, CONTEXT_BYTES);
  while (from > text && from < place && !starts_character(*from)) from++;
  while (to > place && !starts_character(*to)) to--;
  fprintf(out, "tapegrad: %s\n  %s", problem->message, from > text ? "..." : "");
  for (const char *at = from; at < to; at++) fputc((unsigned char)*at < ' ' || *at == 0x7F ? ' ' : *at, out);
  fprintf(out, "%s\n  %s", *to ? "..." : "", from > text ? "   " : "");
  for (const char *at = from; at < place; at++) fputs(starts_character(*at) ? " " : "", out);
  fputc('^', out);
  for (const char *at = place + 1; at < place + problem->length && at < to; at++)
    fputs(starts_character(*at) ? "~" : "", out);
  fputc('\n', out);
}
