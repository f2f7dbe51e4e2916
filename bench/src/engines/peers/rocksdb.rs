//! The system's RocksDB, through its C API.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use anyhow::{Result, bail};

use super::log::{Batch, Log, SEGMENT, Settings, index_of};
use crate::units::MIB;

type Object = *mut c_void;
type ErrorOut = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    fn rocksdb_options_create() -> Object;
    fn rocksdb_get_options_from_string(
        base: Object,
        text: *const c_char,
        new: Object,
        error: ErrorOut,
    );
    fn rocksdb_open(options: Object, name: *const c_char, error: ErrorOut) -> Object;
    fn rocksdb_close(database: Object);
    fn rocksdb_writeoptions_create() -> Object;
    fn rocksdb_writeoptions_set_sync(options: Object, sync: u8);
    fn rocksdb_writebatch_create() -> Object;
    fn rocksdb_writebatch_put(batch: Object, key: *const u8, _: usize, value: *const u8, _: usize);
    fn rocksdb_writebatch_destroy(batch: Object);
    fn rocksdb_write(database: Object, options: Object, batch: Object, error: ErrorOut);
    fn rocksdb_readoptions_create() -> Object;
    fn rocksdb_create_iterator(database: Object, options: Object) -> Object;
    fn rocksdb_iter_seek_to_last(iterator: Object);
    fn rocksdb_iter_valid(iterator: Object) -> u8;
    fn rocksdb_iter_key(iterator: Object, length: *mut usize) -> *const u8;
    fn rocksdb_iter_destroy(iterator: Object);
}

/// Makes a call that reports its failure through a pointer.
fn check<T>(call: impl FnOnce(ErrorOut) -> T) -> Result<T> {
    let mut error = ptr::null_mut();
    let value = call(&mut error);
    if !error.is_null() {
        // SAFETY: RocksDB has stored a C string there.
        bail!("{}", unsafe { CStr::from_ptr(error) }.to_string_lossy());
    }
    Ok(value)
}

/// Its options and error texts are never freed: a process makes only a handful.
pub(super) struct Rocksdb {
    database: Object,
    durable: Object,
    recycles: bool,
}

// SAFETY: RocksDB's handle is thread-safe, and `durable` does not change after `open`.
unsafe impl Sync for Rocksdb {}

impl Rocksdb {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        // FIFO compaction with no reachable limit never rewrites a table.
        let mut text = format!(
            "create_if_missing=true;compression=kNoCompression;write_buffer_size={SEGMENT};\
             max_write_buffer_number=4;allow_concurrent_memtable_write=false;\
             compaction_style=kCompactionStyleFIFO;\
             compaction_options_fifo={{max_table_files_size=1T}};"
        );
        let recycles = settings.recycled > 0;
        if recycles {
            // Version 7.8 ignores recycle_log_file_num under every other recovery mode.
            text += "recycle_log_file_num=4;wal_recovery_mode=kSkipAnyCorruptedRecords;";
        }
        let text = CString::new(text)?;
        let folder = CString::new(settings.folder.as_os_str().as_bytes())?;
        // SAFETY: every pointer is that of a live C string, or comes from RocksDB.
        unsafe {
            let (base, options) = (rocksdb_options_create(), rocksdb_options_create());
            check(|error| rocksdb_get_options_from_string(base, text.as_ptr(), options, error))?;
            let database = check(|error| rocksdb_open(options, folder.as_ptr(), error))?;
            let durable = rocksdb_writeoptions_create();
            rocksdb_writeoptions_set_sync(durable, 1);
            Ok(Self { database, durable, recycles })
        }
    }
}

impl Log for Rocksdb {
    fn append(&self, batch: &Batch) -> Result<()> {
        // SAFETY: a put copies its arguments, and the batch is destroyed after its last use.
        unsafe {
            let write = rocksdb_writebatch_create();
            for (index, record) in batch.records() {
                let key = batch.key(index);
                rocksdb_writebatch_put(
                    write,
                    key.as_ptr(),
                    key.len(),
                    record.as_ptr(),
                    record.len(),
                );
            }
            let result = check(|error| rocksdb_write(self.database, self.durable, write, error));
            rocksdb_writebatch_destroy(write);
            result
        }
    }

    fn recovered(&self) -> Result<u64> {
        // SAFETY: the key is read only if the iterator is valid, and before it is destroyed.
        unsafe {
            let iterator = rocksdb_create_iterator(self.database, rocksdb_readoptions_create());
            rocksdb_iter_seek_to_last(iterator);
            let mut last = Ok(0);
            if rocksdb_iter_valid(iterator) != 0 {
                let mut length = 0;
                let key = rocksdb_iter_key(iterator, &mut length);
                last = index_of(slice::from_raw_parts(key, length));
            }
            rocksdb_iter_destroy(iterator);
            last
        }
    }

    fn priming(&self) -> u64 {
        if self.recycles { 4 * SEGMENT + 2 * MIB } else { 0 }
    }
}

impl Drop for Rocksdb {
    fn drop(&mut self) {
        // SAFETY: the database is open, and nothing else refers to it.
        unsafe { rocksdb_close(self.database) }
    }
}
