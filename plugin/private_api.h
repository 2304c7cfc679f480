/* What the plugin exports for its other copies, and for the library that a plan carries. Stored
 * plans call these, so each must keep its meaning. They are not for users. */
#ifndef TRTMC_PRIVATE_API_H_
#define TRTMC_PRIVATE_API_H_

#include <stddef.h>

#include "trtmc/byok.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Registers the plugin with each loaded TensorRT that lacks it. */
TRTMC_API void trtmc_register(void);

/* `interface` is 2 or 3. The creator is null if the TensorRT whose code is at `caller` has it. */
TRTMC_API void* trtmc_claim_creator(int interface, const void* caller);

/* A creator in a namespace of its own: loadLibrary fails on a duplicate, and on no creator. */
TRTMC_API void* trtmc_new_spare_creator(int interface);

/* Each gives engines their kernels. A library's bytes are needed only with its digest's first use.
 */
TRTMC_API void trtmc_add_folder(const char* folder);
TRTMC_API void trtmc_add_carried_kernel(const char* engine_id, const char* kernel_name,
                                        const char* function, const char* digest,
                                        const void* library, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* TRTMC_PRIVATE_API_H_ */
