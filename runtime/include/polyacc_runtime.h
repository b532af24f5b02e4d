/* The interface between code compiled by polyacc and its runtime.
 *
 * Compiled objects outlive releases, so nothing here ever changes its meaning or layout. New
 * abilities come as new functions, or as fields appended to polyacc_program under a higher
 * POLYACC_ABI_VERSION. A runtime accepts every version up to its own.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#ifndef POLYACC_RUNTIME_H
#define POLYACC_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define POLYACC_ABI_VERSION 1

/* All of a file's kernels, for one architecture. */
typedef struct polyacc_image {
  int64_t arch;      /* NN of sm_NN */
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
  int64_t extent; /* of the host array in polyacc_touch, of the device array in a copy */
  int64_t stride; /* of the host array, in elements */
} polyacc_axis;

/* One attempt to run a loop nest on the device, used by the thread that opened it. Once a session
 * is declined or has failed, every call but polyacc_close does nothing. */
typedef struct polyacc_session polyacc_session;

/* Touches no driver. `program` and `name` outlive the session. */
polyacc_session *polyacc_open(polyacc_program *program, const char *name);

/* Declines the session if `condition` is 0. */
void polyacc_require(polyacc_session *session, int32_t condition, const char *reason);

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

/* Copies the box from the host array to the same indices of the device array. */
void polyacc_copy_in(polyacc_session *session, const void *host, uint64_t device,
                     int64_t element_bytes, int64_t rank, const polyacc_axis *axes);

/* Queues `kernel_names[kernel]` on a one-dimensional grid; does nothing if `blocks` is 0 or less.
 * Each argument is in the low bytes of its word. */
void polyacc_launch(polyacc_session *session, int64_t kernel, int64_t blocks, int64_t threads,
                    int64_t argument_count, const uint64_t *arguments);

/* Copies the box back, by the time that polyacc_close returns. The first call waits for every
 * kernel, and writes nothing unless all succeeded. After that, a failure ends the process. */
void polyacc_copy_out(polyacc_session *session, void *host, uint64_t device, int64_t element_bytes,
                      int64_t rank, const polyacc_axis *axes);

/* Ends the session. Returns 1 if the device did the work. Returns 0 if no host array has changed
 * and the caller must run the host version. */
int32_t polyacc_close(polyacc_session *session);

#ifdef __cplusplus
}
#endif

#endif
