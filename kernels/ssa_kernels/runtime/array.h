// An array in a table that `packing.py` made.
#pragma once
#include "runtime/arithmetic/scalar.h"

template <class T>
struct Array {
  const T* data;
  i64 size;
};

template <class T>
INLINE const T& at(const Array<T>& array, i64 index) { return *in_global_memory(array.data + index); }
