// Owning pointers to the handles of the C library.

#pragma once

#include <barelog.h>

#include <memory>

namespace barelog {

struct FreeHandle {
  void operator()(barelog_batch* handle) const { barelog_batch_free(handle); }
  void operator()(barelog_entries* handle) const { barelog_entries_free(handle); }
  void operator()(barelog_partition* handle) const { barelog_partition_free(handle); }
  void operator()(barelog_reader* handle) const { barelog_reader_free(handle); }
  void operator()(barelog_store* handle) const { barelog_store_free(handle); }
  void operator()(barelog_token* handle) const { barelog_token_free(handle); }
  void operator()(barelog_writer* handle) const { barelog_writer_free(handle); }
};

template <typename T>
using Handle = std::unique_ptr<T, FreeHandle>;

// Lets a C function fill a Handle, like C++23's std::out_ptr. The Handle is set at the end of the
// statement.
template <typename T>
class Out {
 public:
  explicit Out(Handle<T>& handle) : handle_(handle) {}
  Out(const Out&) = delete;
  ~Out() { handle_.reset(pointer_); }
  operator T**() { return &pointer_; }

 private:
  Handle<T>& handle_;
  T* pointer_ = nullptr;
};

}  // namespace barelog
