// Reusable TVM-FFI objects, for the arguments that cannot live on the stack.
#pragma once

#include <tvm/ffi/c_api.h>

#include "plugin/core/contract.h"

namespace trtmc {

struct TensorObject {
  static constexpr int32_t kTypeIndex = kTVMFFITensor;
  TVMFFIObject header;
  DLTensor tensor;
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
};

struct ListObject {
  static constexpr int32_t kTypeIndex = kTVMFFIArray;
  TVMFFIObject header;
  TVMFFISeqCell sequence;
  TVMFFIAny items[kMaxListLength];
};

template <class Object, int kCapacity>
class ObjectPool {
 public:
  ObjectPool() {
    for (Object*& object : objects_) object = create();
  }
  ~ObjectPool() {
    for (Object* object : objects_) TVMFFIObjectDecRef(object);
  }
  ObjectPool(const ObjectPool&) = delete;
  ObjectPool& operator=(const ObjectPool&) = delete;

  // A kernel that kept the object keeps it unchanged, and the pool makes another.
  Object& operator[](int index) {
    Object*& object = objects_[index];
    if (__atomic_load_n(&object->header.combined_ref_count, __ATOMIC_ACQUIRE) != kSoleOwner) {
      Object* fresh = create();
      TVMFFIObjectDecRef(object);
      object = fresh;
    }
    return *object;
  }

 private:
  static constexpr uint64_t kSoleOwner = (uint64_t{1} << 32) | 1;  // one weak count, one strong

  static Object* create() {
    auto* object = new Object{};
    object->header.combined_ref_count = kSoleOwner;
    object->header.type_index = Object::kTypeIndex;
    object->header.deleter = [](void* self, int flags) {
      if (flags & kTVMFFIObjectDeleterFlagBitMaskWeak) delete static_cast<Object*>(self);
    };
    return object;
  }

  Object* objects_[kCapacity];
};

}  // namespace trtmc
