/* The interface between code compiled by polyacc and its runtime.
 *
 * Compiled objects outlive releases, so nothing here ever changes its meaning or layout. New
 * abilities come as new functions, or as fields appended to polyacc_program under a higher
 * POLYACC_ABI_VERSION. A runtime accepts every version up to its own.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#ifndef POLYACC_RUNTIME_H
#define POLYACC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define POLYACC_ABI_VERSION 1

/* What a NAME_device returns, besides 0 and the CUresult of a driver call that failed. */
#define POLYACC_BAD_ARGUMENTS (-1) /* they break an assumption of the kernels */
#define POLYACC_NO_DEVICE (-2)     /* no driver, or no code for the card */

/* One call of a NAME_device. */
typedef struct polyacc_call {
  void *stream;   /* the caller's CUstream */
  int32_t status; /* starts as 0; a session that fails sets it */
} polyacc_call;

/* In an image's `arch`: no other architecture may load it. */
#define POLYACC_ARCH_SPECIFIC ((int64_t)1 << 32)

/* All of a file's kernels, for one architecture. */
typedef struct polyacc_image {
  int64_t arch;      /* NN of sm_NN, perhaps with POLYACC_ARCH_SPECIFIC */
  const void *cubin; /* null if there is none */
  const char *ptx;   /* null if there is none */
} polyacc_image;

/* The device code of one compiled file. It lives in writable memory. */
typedef struct polyacc_program {
  int64_t abi_version;
  uint64_t id; /* starts as 0, then belongs to the runtime */
  int64_t image_count;
  const polyacc_image *images;
  int64_t kernel_count;
  const char *const *kernel_names;
} polyacc_program;

/* One dimension of a box of elements, outermost first. A size of 0 or less makes the box empty. */
typedef struct polyacc_axis {
  int64_t origin; /* the first index in the box */
  int64_t size;   /* the number of indices in the box */
  int64_t extent; /* of the host array in polyacc_touch, and elsewhere of the device array */
  int64_t stride; /* of the host array, in elements */
} polyacc_axis;

/* One attempt to run a loop nest on the device, used by the thread that opened it. Once a session
 * is declined or has failed, every call but polyacc_close does nothing. */
typedef struct polyacc_session polyacc_session;

/* Touches no driver. With a `call`, the function's arguments are in device memory and the work goes
 * to the caller's stream; otherwise `call` is null. With `managed`, arrays in managed memory are
 * not copied to and from the host. The pointers outlive the session. */
polyacc_session *polyacc_open(polyacc_program *program, const char *name, polyacc_call *call,
                              int32_t managed);

/* Declines the session if `condition` is 0. */
void polyacc_require(polyacc_session *session, int32_t condition, const char *reason);

/* The same for the condition of an assertion, in a call that stops if one fails (see polyacc_stop). Where
 * no host version can run to find that out, polyacc_close stops the call. */
void polyacc_assert(polyacc_session *session, int32_t condition, const char *text);

/* Logs and reports that a call stays on the host, with no session. */
void polyacc_decline(const char *message);

/* Formulas are a list of words. Each has a value, which is a double, and its low byte says which:
 *   0  the word itself, as a double    1  parameters[a]    2  rate number a, as `Rate` lists them
 *   3  value a, which is also the next result
 *   4 to 12  a + b, a - b, a * b, a / b, min, max, floor(a / b), a <= b, sqrt(a), of values a and b
 * Here a is bits 8 to 35, b is bits 36 to 63, and values are numbered as their words are.
 *
 * This one declines a session without a `call`, unless the device is expected to win. The results are
 * the seconds of the host's version, of the copies, and of those with the kernels. Until a card is
 * known, it is taken to be the usual one of sm_<arch>. `words` is a constant. */
void polyacc_weigh(polyacc_session *session, int64_t arch, int64_t word_count, const int64_t *words,
                   int64_t parameter_count, const int64_t *parameters);

/* From now on, so many threads would share the host versions that this thread weighs. */
void polyacc_host_threads(int32_t count);

/* Sets each of `choices` to a result, for the session's card, or to 0 if there is none. They do not
 * overlap `parameters`. */
void polyacc_choose(polyacc_session *session, int64_t word_count, const int64_t *words,
                    int64_t parameter_count, const int64_t *parameters, int64_t choice_count,
                    int64_t *choices);

/* Declines the session if the box leaves its array, if it is written and overlaps itself, or if
 * it overlaps an earlier box and one of the two is written. `host` points to element [0]...[0],
 * and `name` outlives the session. */
void polyacc_touch(polyacc_session *session, const char *name, const void *host,
                   int64_t element_bytes, int64_t rank, const polyacc_axis *axes, int32_t written);

/* Reaches the device, and returns the `arch` of the image in use, or 0 if there is none. */
int32_t polyacc_connect(polyacc_session *session);

/* Returns the address of a dense row-major device array, aligned to 256 bytes, that lives until
 * polyacc_close. Declines the session if it has more than `limit` elements. */
uint64_t polyacc_alloc(polyacc_session *session, int64_t element_bytes, int64_t rank,
                       const int64_t *extents, int64_t limit);

/* Like polyacc_alloc with the `extent` of each axis, for a copy of the array at `host`, whose shape
 * is the `size` and `stride` of each axis. But if the device can reach that array, and it is dense,
 * and its rows start and end at multiples of `alignment` bytes, returns `host` and changes the
 * extents to its own. An alignment of 0 rules that out. `argument` says that the array is part of
 * an argument of the function. */
uint64_t polyacc_place(polyacc_session *session, const void *host, int64_t element_bytes,
                       int64_t rank, polyacc_axis *axes, int64_t limit, int64_t alignment,
                       int32_t written, int32_t argument);

/* The same for a vector. Only its start need be a multiple of `alignment`. */
uint64_t polyacc_place_vector(polyacc_session *session, const void *host, int64_t element_bytes,
                              polyacc_axis *axis, int64_t limit, int64_t alignment, int32_t written,
                              int32_t argument);

/* A global that never changes. */
typedef struct polyacc_constant {
  const void *address;
  int64_t bytes;
} polyacc_constant;

/* Follows polyacc_open. Each of these that the session reads is uploaded whole, and stays in its
 * context for later sessions. The list lives as long as the program. */
void polyacc_constants(polyacc_session *session, int64_t count, const polyacc_constant *constants);

/* The condition of a loop around a nest's launches, and around the allocations and copies of those
 * arrays whose first subscript is the nest's outer loop. Sets the first row of a piece and its end, and
 * returns 0 after the last. The first piece is all `rows`. If that runs out of memory before it has
 * launched anything, it is skipped, and shorter ones follow, in multiples of `unit`. Arrays that are
 * allocated in one of those have only its rows, copies are cut to them, and polyacc_choose gives 0. */
int32_t polyacc_next_piece(polyacc_session *session, int64_t rows, int64_t unit, int64_t piece[2]);

#define POLYACC_MIRROR_CONSTANT 0 /* a global that never changes: copied once for each context */
#define POLYACC_MIRROR_INPUT 1    /* a global that the function only reads */
#define POLYACC_MIRROR_LOCAL 2    /* the function's own buffer, which only its kernels access */

/* Returns the address that polyacc_place and the copies are to be given for a whole host buffer. In
 * a session with a `call`, that may be a copy on the device, so that the call need not wait. */
uint64_t polyacc_mirror(polyacc_session *session, const void *host, int64_t bytes, int32_t kind);

/* Makes `device`, which is the caller's, the mirror of a local buffer that the call will return. */
void polyacc_bind(polyacc_call *call, const void *host, int64_t bytes, uint64_t device);

/* Copies a whole array to the dense buffer at `device`, unless it is there. Declines the session if
 * the `size` of an axis is not its `extent`. The array is a view of the host buffer `owner`, which may
 * have a mirror, or of an argument if that is null. */
void polyacc_return(polyacc_session *session, const void *host, uint64_t device,
                    int64_t element_bytes, int64_t rank, const polyacc_axis *axes, const void *owner,
                    int64_t owner_bytes);

/* Follows the last session of a call that has used polyacc_mirror or polyacc_bind. */
void polyacc_end_call(polyacc_call *call);

/* Returns one element of an argument, in the low bytes of a word. If it is in device memory, waits
 * for the stream. */
uint64_t polyacc_fetch(polyacc_session *session, const void *host, int64_t element_bytes);

/* Queues the write of one element of an argument, in a session with a `call`. */
void polyacc_store(polyacc_session *session, uint64_t address, int64_t element_bytes, uint64_t value);

/* Copies the box from the host array to the same indices of the device array. Both kinds of copy do
 * nothing if those are one array, and stay on the device if polyacc_place has found both there. */
void polyacc_copy_in(polyacc_session *session, const void *host, uint64_t device,
                     int64_t element_bytes, int64_t rank, const polyacc_axis *axes);

/* An array that was made from a pointer. Its box may hold bytes that are not the program's. */
typedef struct polyacc_bound {
  uint64_t box[2];      /* its first byte, and the end of its last */
  uint64_t readable[2]; /* these are surely the program's */
  int64_t is_partial;   /* 0 if the source reads none but those */
} polyacc_bound;

/* Until the next call, this thread's copies in leave out what is not readable of those arrays, and
 * polyacc_touch declines a box that would lose something by that. The list lives until then. */
void polyacc_bounds(int64_t count, const polyacc_bound *bounds);

/* Queues `kernel_names[kernel]` on a one-dimensional grid; does nothing if `blocks` is 0 or less.
 * Each block has `shared_bytes` of dynamic shared memory; the session fails if the card has too
 * little. Each argument is in the low bytes of its word. The driver may not see the launch until a
 * later call. */
void polyacc_launch(polyacc_session *session, int64_t kernel, int64_t blocks, int64_t threads,
                    int64_t shared_bytes, int64_t argument_count, const uint64_t *arguments);

/* Writes the 16 words of a CUtensorMap for a dense device array of 16-bit elements. TMA then copies
 * boxes of `sizes` with the 128-byte swizzle, and gives zeros from `ends` on. A kernel's maps are its
 * last parameter, and so the last words of its arguments. An empty array gets a map of zeros. */
void polyacc_tensor_map(polyacc_session *session, uint64_t device, int64_t rank,
                        const int64_t *extents, const int64_t *ends, const int64_t *sizes,
                        uint64_t map[16]);

/* Copies the box back, by the time that polyacc_close returns, and writes no other element. Nothing
 * is written to the host unless every kernel has succeeded. */
void polyacc_copy_out(polyacc_session *session, void *host, uint64_t device, int64_t element_bytes,
                      int64_t rank, const polyacc_axis *axes);

/* The same for the indices origin + k * steps[d] of each axis d, with k from 0 up to its size. */
void polyacc_copy_out_strided(polyacc_session *session, void *host, uint64_t device,
                              int64_t element_bytes, int64_t rank, const polyacc_axis *axes,
                              const int64_t *steps);

/* Returns a cleared byte for each element of a device array, which kernels set when they write that
 * element. Copies out of the array then skip the others. Returns 0 for an array that is in place. */
uint64_t polyacc_mask(polyacc_session *session, uint64_t device, int64_t rank,
                      const int64_t *extents);

#define POLYACC_FAILED_ASSERTION 2

/* Returns a cleared 32-bit word, which kernels set to 1 when a subscript is out of bounds, or to the
 * value above or a greater one. The session then copies nothing out, and is declined. A captured graph
 * fails instead. */
uint64_t polyacc_flag(polyacc_session *session);

/* Makes POLYACC_FAILED_ASSERTION + n in that word a failed polyacc_assert with `texts[n]`. */
void polyacc_assertions(polyacc_session *session, int64_t count, const char *const *texts);

/* Waits for the kernels, and replaces each of `arrays` that the session has allocated by the address
 * of a copy in host memory. The host may use them until polyacc_give_back, unless this returns 0. */
int32_t polyacc_borrow(polyacc_session *session, int64_t count, uint64_t *arrays,
                       const int64_t *written);

/* Copies those that are `written` back to the device. */
void polyacc_give_back(polyacc_session *session);

/* Ends the session, and returns 1 if the device did the work. With a `call`, the work may still be
 * in the stream, and 0 means that the call has failed. Without, 0 means that the caller must run the
 * host version, none of whose inputs has changed. If one has, a failure is an error (see below), and
 * the result is 1. */
int32_t polyacc_close(polyacc_session *session);

/* Between these two, a thread is in a span. Its sessions without a `call` then leave what they place on
 * the device: a copy in moves only what is not there yet, and a copy out only notes what the host
 * lacks. In return, host code announces each access to memory that a session may have touched, and
 * frees such memory by polyacc_release. Spans nest, and the outermost brings everything home at its
 * end. A failure that costs the only copy of some data is an error. None of the functions for spans is
 * called while a session is open, and outside a span they cost a few nanoseconds. */
void polyacc_begin_span(void);
void polyacc_end_span(void);

#define POLYACC_ACCESS_READ 1         /* the values are needed, also if some may be left unwritten */
#define POLYACC_ACCESS_WRITE 2        /* alone, it also suits a buffer that is about to die */
#define POLYACC_ACCESS_HOST_VERSION 4 /* the code runs in place of a session that was declined */

/* Precedes the host's access to a box, which may be larger than what is accessed. A negative `extent`
 * stands for any memory. */
void polyacc_access(const void *host, int64_t element_bytes, int64_t rank, const polyacc_axis *axes,
                    int32_t how);

/* The same for so many bytes, or for any memory if they are negative. */
void polyacc_access_bytes(const void *host, int64_t bytes, int32_t how);

/* Whether the thread's span has anything on the device. If not, announcements may be left out. */
int32_t polyacc_has_device_data(void);

/* Around code that announces nothing. The first brings everything home, and the thread is in no span
 * until the second is given its result. That is the number of spans that it was in. */
uint64_t polyacc_suspend(void);
void polyacc_resume(uint64_t state);

/* free, which also drops what the span has of that memory. */
void polyacc_release(void *address);

/* An error is a failure that the host version cannot make up for, or under POLYACC_REQUIRE_GPU any
 * failure of the device. The handler is called on the thread that met it. When it returns, the
 * compiled function goes on, and what it writes and returns is undefined. With no handler, or a null
 * one, the message is printed and the process exits with 1. */
typedef void (*polyacc_error_handler)(const char *message, void *user);
void polyacc_set_error_handler(polyacc_error_handler handler, void *user);

/* Calls the handler, and returns 0 if there is none. Each shared library has its own runtime, and one
 * without a handler calls this in the first library of the process. */
int32_t polyacc_handle_error(const char *message);

/* For bindings: between these two calls, this thread's errors reach no handler. The second returns
 * the first of them or null. The text lives until the thread's next polyacc_catch_errors. */
void polyacc_catch_errors(void);
const char *polyacc_caught_error(void);

/* For code that is only called between those two. The first raises an error and ends the thread's spans.
 * Each function that then finds polyacc_has_stopped true returns zeros at once, and polyacc_caught_error
 * frees what the call has given to polyacc_track and not to polyacc_untrack. */
void polyacc_stop(const char *message);
int32_t polyacc_has_stopped(void);
void polyacc_track(void *address);
void polyacc_untrack(void *address);

/* The error of loops for `--target cpu` that have met a subscript out of bounds. */
void polyacc_out_of_bounds(const char *name);

/* Whether this processor can run the loops of `--target cpu`. Their sessions never connect: they run
 * once polyacc_close has returned 1. */
int32_t polyacc_has_vector_units(void);

/* Whether it also has the AVX-512 of x86-64-v4. */
int32_t polyacc_has_avx512(void);

/* malloc and polyacc_release for code that has such loops, to spare it page faults. The first asks for
 * huge pages, and the second keeps up to 64 MiB of large buffers for it. free also takes those. */
void *polyacc_allocate(size_t bytes);
void polyacc_recycle(void *address);

/* malloc and free for `--memory managed`. Where there is no managed memory they are just those, and
 * polyacc_free also takes what malloc has returned. */
void *polyacc_malloc(size_t bytes);
void polyacc_free(void *address);

#ifdef __cplusplus
}
#endif

#endif
