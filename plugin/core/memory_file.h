/* A file that lies in memory, for dlopen. It is C, since plugin/in_plan uses it too. */
#ifndef TRTMC_MEMORY_FILE_H_
#define TRTMC_MEMORY_FILE_H_

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The loader takes a path that it has seen for that same library. TensorRT gives it such paths
 * without the dot, and then closes them, so their numbers come again. */
#define TRTMC_MEMORY_FILES "/proc/self/fd/./"

/* Writes the path of a file that lasts as long as the process. Returns 0, or -1 with errno. */
static inline int trtmc_memory_file(const void* data, size_t size, char path[32]) {
  const int file = syscall(SYS_memfd_create, "trtmc", /*MFD_CLOEXEC*/ 1);
  if (file < 0) return -1;
  for (size_t done = 0; done < size;) {
    const ssize_t written = write(file, (const char*)data + done, size - done);
    if (written < 0) return close(file), -1;
    done += written;
  }
  snprintf(path, 32, TRTMC_MEMORY_FILES "%d", file);
  return 0;
}

#endif /* TRTMC_MEMORY_FILE_H_ */
