#include "cli/tokens.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char DIGITS[] = "0123456789";
static const char *const SPACES[] = {" ", "\t", "\n", "\r", "\u00a0", "\u2009", "\u202f", "\u200b", "\ufeff"};
static const char *const SUPERSCRIPTS[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
static const char *const KEYWORDS[] = {"if", "else", "and", "or"};

// As typed, and as meant. Longer ones come first.
static const char *const SYMBOLS[][2] = {
    {"**", "^"}, {"..", ".."}, {"<=", "<="}, {">=", ">="}, {"==", "=="}, {"!=", "!="}, {"&&", "and"}, {"+", "+"},
    {"-", "-"},  {"*", "*"},   {"/", "/"},   {"^", "^"},   {"(", "("},   {")", ")"},   {"[", "["},    {"]", "]"},
    {"{", "("},  {"}", ")"},   {",", ","},   {";", ","},   {"<", "<"},   {">", ">"},   {"=", "="},    {"|", "|"},
    {"−", "-"},  {"–", "-"},   {"×", "*"},   {"·", "*"},   {"⋅", "*"},   {"∗", "*"},   {"÷", "/"},    {"≤", "<="},
    {"≥", ">="}, {"≠", "!="},  {"√", "√"},   {"…", ".."},
};

// The length of `prefix` if the text starts with it, and otherwise 0.
static int starts_with(const char *text, const char *prefix) {
  const size_t length = strlen(prefix);
  return strncmp(text, prefix, length) == 0 ? (int)length : 0;
}

static int find_prefix(const char *text, const char *const *choices, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (starts_with(text, choices[i])) return (int)i;
  }
  return -1;
}

// The bytes in the Latin or Greek letter here, or 0.
static int letter_bytes(const char *text) {
  const unsigned char first = text[0];
  if (first == 0xCE || first == 0xCF) return (text[1] & 0xC0) == 0x80 ? 2 : 0;
  return ((first | 0x20) >= 'a' && (first | 0x20) <= 'z') || first == '_';
}

static token read_name(const char *text) {
  token t = {TOKEN_NAME, text, .symbol = ""};
  for (int step = 1; step; t.length += step)
    step = letter_bytes(text + t.length) + (int)strspn(text + t.length, DIGITS);
  for (size_t i = 0; i < COUNT(KEYWORDS); i++) {
    if (is_word(t, KEYWORDS[i])) return (token){TOKEN_SYMBOL, text, t.length, .symbol = KEYWORDS[i]};
  }
  return t;
}

// strtod alone would take "1." from "1..3", and read "0x1" as hexadecimal.
static token read_number(const char *text) {
  size_t length = strspn(text, DIGITS);
  if (text[length] == '.' && text[length + 1] != '.') length += 1 + strspn(text + length + 1, DIGITS);
  if (text[length] == 'e' || text[length] == 'E') {
    const size_t sign = text[length + 1] == '+' || text[length + 1] == '-';
    const size_t digits = strspn(text + length + 1 + sign, DIGITS);
    if (digits) length += 1 + sign + digits;
  }
  return (token){TOKEN_NUMBER, text, (int)length, length == 1 ? *text - '0' : strtod(text, NULL), ""};
}

static token read_superscript(const char *text) {
  const int minus = starts_with(text, "⁻");
  token t = {TOKEN_UNKNOWN, text, minus, .symbol = ""};
  for (int digit; (digit = find_prefix(text + t.length, SUPERSCRIPTS, COUNT(SUPERSCRIPTS))) >= 0;) {
    t.kind = TOKEN_SUPERSCRIPT;
    t.number = 10 * t.number + (minus ? -digit : digit);
    t.length += (int)strlen(SUPERSCRIPTS[digit]);
  }
  return t;
}

token read_token(const char *text) {
  for (int space; (space = find_prefix(text, SPACES, COUNT(SPACES))) >= 0;) text += strlen(SPACES[space]);
  if (!*text) return (token){TOKEN_END, text, .symbol = ""};
  if (strspn(text + (*text == '.'), DIGITS)) return read_number(text);
  if (letter_bytes(text)) return read_name(text);
  for (size_t i = 0; i < COUNT(SYMBOLS); i++) {
    const int length = starts_with(text, SYMBOLS[i][0]);
    if (length) return (token){TOKEN_SYMBOL, text, length, .symbol = SYMBOLS[i][1]};
  }
  token t = read_superscript(text);
  if (t.kind == TOKEN_SUPERSCRIPT) return t;
  t.length = 1;
  while (t.length < 4 && (text[t.length] & 0xC0) == 0x80) t.length++;
  return t;
}

bool is_symbol(token t, const char *symbol) { return strcmp(t.symbol, symbol) == 0; }

bool is_word(token t, const char *word) {
  return strlen(word) == (size_t)t.length && strncasecmp(t.start, word, (size_t)t.length) == 0;
}
