// From users' text to identifiers that are safe in C and C++.
#include <string.h>

#include "program/export/export.h"

enum { LONGEST_NAME = 60, LONGEST_QUOTE = 80 };

static const char C_KEYWORDS[] =
    "auto break case char const continue default do double else enum extern float for goto if inline int long "
    "register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while "
    "_Bool _Complex _Imaginary";

// Those of C++ and of later Cs, and the macros that compilers and their headers have in small letters.
static const char OTHER_WORDS[] =
    "alignas alignof and and_eq asm bitand bitor bool catch class co_await co_return co_yield compl complex concept "
    "const_cast consteval constexpr constinit decltype delete dynamic_cast errno explicit export false friend i386 "
    "imaginary linux math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq "
    "private protected public reinterpret_cast requires signgam static_assert static_cast stderr stdin stdout template "
    "this thread_local throw true try typeid typename typeof typeof_unqual unix using virtual xor xor_eq";

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool tgi_is_identifier(const char *text) {
  return *text && !is_digit(*text) && !text[tgi_word_length(text)] && !tgi_find_word(C_KEYWORDS, C_KEYWORDS, text);
}

// A name in capitals may be a macro, as may one that starts like the export's own; one in _t may be a type.
static bool may_be_taken(const exporter *e, const char *name) {
  const size_t length = strlen(name), own = strlen(e->module.name);
  const bool is_like_own = strncmp(name, e->module.name, own) == 0 && name[own] == '_';
  const char *rest = is_like_own ? name + own + 1 : name;
  return !tgi_is_identifier(name) || tgi_find_word(OTHER_WORDS, OTHER_WORDS, name) ||
         (length > 2 && (!strpbrk(rest, "abcdefghijklmnopqrstuvwxyz") || strcmp(name + length - 2, "_t") == 0));
}

static int *uses_of(exporter *e, const char *name) {
  const uint64_t key = tgi_mix_bytes(NAME_KEY, name, strlen(name));
  int *uses = tgi_look_up(&e->known, key);
  if (!uses && (uses = tgi_c_take(&e->module, sizeof *uses))) tgi_enter(&e->known, key, uses);
  return uses;
}

const char *tgi_new_c_name(exporter *e, const char *prefix, const char *text) {
  char word[LONGEST_NAME + 1] = "";
  for (size_t length = 0; *text && length < LONGEST_NAME; text++) {
    const bool is_gap = !is_word_letter(*text) || *text == '_';
    if (!is_gap || (length && word[length - 1] != '_')) word[length++] = (char)(is_gap ? '_' : *text);
  }
  if (!*prefix && (!*word || is_digit(*word))) prefix = "tensor_";
  const char *base = tgi_c_format(&e->module, "%s%s", prefix, word);
  if (may_be_taken(e, base)) base = tgi_c_format(&e->module, "%s_values", base);
  const char *name = base;
  for (int *count = uses_of(e, base), *uses = count; count && uses && (*uses)++; uses = uses_of(e, name))
    name = tgi_c_format(&e->module, "%s_%d", base, uses == count ? *count : ++*count);
  return name;
}

const char *tgi_quoted(exporter *e, const char *text) {
  SCOPED_TEXT(quoted, e->tape);
  tgi_put_quoted(&quoted, text, LONGEST_QUOTE);
  return tgi_c_format(&e->module, "%s", text_of(&quoted));
}
