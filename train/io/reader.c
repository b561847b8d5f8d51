#include "train/io/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/shape.h"
#include "engine/support/writer.h"

enum { COMPRESSED_BUFFER_BYTES = 32 << 10, LARGEST_READ = 1 << 30, BEST_DEFLATE_RATIO = 1032, GZIP_ONLY = 16 };

bool tgi_refuse_file(const reader *in, const char *format, ...) {
  char cause[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  tgi_fail(in->tape, TG_ERROR_FILE, "%.400s: %s", in->path, cause);
  return false;
}

shown_text tgi_shown_text(const char *text) {
  shown_text result = {0};
  size_t length = strnlen(text, sizeof result.text);
  if (length == sizeof result.text) {
    length -= sizeof "...";
    while (length && (text[length] & 0xC0) == 0x80) length--;  // not in the middle of a UTF-8 character
    memcpy(result.text + length, "...", sizeof "...");
  }
  for (size_t i = 0; i < length; i++) result.text[i] = (unsigned char)text[i] < ' ' || text[i] == 0x7F ? '?' : text[i];
  return result;
}

static size_t read_plain(reader *in, void *to, size_t bytes) {
  size_t done = 0;
  while (done < bytes && !failed(in->tape)) {
    const ssize_t part = pread(in->descriptor, (char *)to + done, bytes - done, in->position);
    if (part == 0) break;
    if (part > 0) {
      done += (size_t)part;
      in->position += part;
    } else if (errno != EINTR) {
      tgi_refuse_file(in, "cannot read it: %s", tgi_errno_text().text);
    }
  }
  return done;
}

// ---- gzip. zlib's own gzread would pass over whatever follows the last member. ----

static void *zip_allocate(void *tape, unsigned count, unsigned size) { return tgi_pool_take(tape, count, size); }
static void zip_free(void *tape, void *memory) { tgi_pool_give(tape, memory); }

static bool start_gzip(reader *in) {
  in->position = 0;
  in->zip = (z_stream){.zalloc = zip_allocate, .zfree = zip_free, .opaque = in->tape};
  in->compressed = tgi_pool_take(in->tape, COMPRESSED_BUFFER_BYTES, 1);
  if (in->compressed && inflateInit2(&in->zip, GZIP_ONLY + MAX_WBITS) == Z_OK) return true;
  return tgi_refuse_file(in, "zlib cannot start");
}

static size_t read_gzip(reader *in, void *to, size_t bytes) {
  z_stream *zip = &in->zip;
  size_t done = 0;
  while (done < bytes && !failed(in->tape)) {
    if (!zip->avail_in) {
      zip->next_in = in->compressed;
      zip->avail_in = (unsigned)read_plain(in, in->compressed, COMPRESSED_BUFFER_BYTES);
    }
    if (in->between_members) {
      if (!zip->avail_in) break;
      while (zip->avail_in && *zip->next_in == 0) zip->next_in++, zip->avail_in--;  // padding to a block's size
      if (!zip->avail_in) continue;
      if (*zip->next_in != 0x1F) tgi_refuse_file(in, "there is trailing data after the end of the gzip stream");
      inflateReset(zip);
    }
    zip->next_out = (unsigned char *)to + done;
    zip->avail_out = bytes - done < LARGEST_READ ? (unsigned)(bytes - done) : LARGEST_READ;
    const int result = inflate(zip, Z_NO_FLUSH);
    done = (size_t)(zip->next_out - (unsigned char *)to);
    in->between_members = result == Z_STREAM_END;
    if (result == Z_BUF_ERROR) {
      tgi_refuse_file(in, "the gzip stream is truncated; copy or download the file again");
    } else if (result != Z_OK && result != Z_STREAM_END) {
      tgi_refuse_file(in, "the gzip stream is corrupt: %s", zip->msg ? zip->msg : zError(result));
    }
  }
  return done;
}

// ---- Either kind ----

bool tgi_open_reader(reader *in, tg_tape *tape, const char *path, bool may_be_gzip) {
  *in = (reader){.tape = tape, .path = path, .descriptor = -1};
  if (!path) tgi_fail(tape, TG_ERROR_ARGUMENT, "the path is null");
  if (!path || failed(tape)) return false;
  in->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // so that a named pipe does not hang
  struct stat about;
  if (in->descriptor < 0 || fstat(in->descriptor, &about)) {
    return tgi_refuse_file(in, "cannot open it: %s", tgi_errno_text().text);
  }
  if (S_ISDIR(about.st_mode)) return tgi_refuse_file(in, "it is a directory, not a file");
  if (!S_ISREG(about.st_mode)) return tgi_refuse_file(in, "it is a pipe or a device; save its data to a file first");
  if (about.st_size == 0) return tgi_refuse_file(in, "the file is empty");
  in->size = about.st_size;

  unsigned char magic[2];
  if (may_be_gzip && read_plain(in, magic, 2) == 2 && magic[0] == 0x1F && magic[1] == 0x8B) return start_gzip(in);
  in->position = 0;
  return !failed(tape);
}

void tgi_close_reader(reader *in) {
  if (in->compressed) {
    inflateEnd(&in->zip);
    tgi_pool_give(in->tape, in->compressed);
  }
  if (in->descriptor >= 0) close(in->descriptor);
}

bool tgi_check_kind(const reader *in, const char *wanted) {
  static const struct {
    const char *start, *within, *what;
  } KINDS[] = {
      {"PK\3\4", ".npy", "an .npz archive from NumPy; unzip it, and read each .npy file with tg_read_npy"},
      {"PK\3\4", "data.pkl", "a file from torch.save; write it with safetensors.torch.save_model"},
      {"\x80\2\x8A", "", "a file from torch.save; write it with safetensors.torch.save_model"},
      {"PK\3\4", "", "a zip archive, such as a workbook or an .npz; unzip it, or save the sheet as CSV"},
      {"\xD0\xCF\x11\xE0", "", "a workbook; save the sheet as CSV"},
      {"{", "\"weight_map\"", "the index of a sharded model; load each file that it lists, with allow_missing"},
      {"\x93NUMPY", "", "an NPY file; read it with tg_read_npy"},
      {"version https://git-lfs", "", "a Git LFS pointer; fetch the file with git lfs pull"},
  };
  char top[4096] = {0};
  const ssize_t length = pread(in->descriptor, top, sizeof top - 1, 0);
  for (ssize_t i = 0; i < length; i++) top[i] = top[i] ? top[i] : ' ';
  const char *start = top + strspn(top, " \t\r\n");
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
    if (strncmp(start, KINDS[i].start, strlen(KINDS[i].start)) != 0 || !strstr(start, KINDS[i].within)) continue;
    return tgi_refuse_file(in, "not %s: it is %s", wanted, KINDS[i].what);
  }
  return true;
}

size_t tgi_read_some(reader *in, void *to, size_t bytes) {
  return in->compressed ? read_gzip(in, to, bytes) : read_plain(in, to, bytes);
}

bool tgi_read_exactly(reader *in, void *to, size_t bytes, const char *what) {
  const size_t done = tgi_read_some(in, to, bytes);
  if (done == bytes) return !failed(in->tape);
  return tgi_refuse_file(in, "the file is truncated: %s takes %zu bytes, and only %zu are there", what, bytes, done);
}

bool tgi_check_room(const reader *in, uint64_t bytes, const char *what) {
  const uint64_t left = (uint64_t)larger(0, in->compressed ? in->size : in->size - in->position);
  if ((in->compressed ? bytes / BEST_DEFLATE_RATIO : bytes) <= left) return !failed(in->tape);
  return tgi_refuse_file(in, "the file is truncated: %s takes %" PRIu64 " bytes, and only %" PRIu64 "%s are there",
                         what, bytes, left, in->compressed ? " compressed ones" : "");
}

bool tgi_check_end(reader *in) {
  char next;
  if (tgi_read_some(in, &next, 1)) return tgi_refuse_file(in, "there is trailing data after what its header declares");
  return !failed(in->tape);
}

tg_tensor tgi_result_of_reading(tg_tape *tape, const node *result, uint32_t before) {
  if (result && !failed(tape)) return handle_of(tape, result);
  tgi_truncate(tape, before);
  return invalid(tape);
}
