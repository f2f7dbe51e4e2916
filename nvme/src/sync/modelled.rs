//! Types that are loom's if they are made inside a [`model`], and the standard library's if not.
//! So the models and the other unit tests share one build.

use std::cell::Cell;
use std::fmt;
use std::ops::DerefMut;
use std::sync::atomic::Ordering;
use std::sync::{LockResult, PoisonError};
use std::time::Duration;

thread_local! {
    /// loom runs all the threads of a model on the thread of its test.
    static IN_MODEL: Cell<bool> = const { Cell::new(false) };
}

/// Runs `story` under each schedule, and with each stale value, that loom can give it.
pub(crate) fn model(story: impl Fn() + Send + Sync + 'static) {
    IN_MODEL.set(true);
    loom::model(story);
    IN_MODEL.set(false);
}

/// Stands for plain memory. loom fails a model in which a write races with another access.
#[derive(Clone, Default)]
pub(crate) struct Plain(std::rc::Rc<loom::cell::UnsafeCell<()>>);

impl Plain {
    pub(crate) fn read(&self) {
        self.0.with(|_| {});
    }

    pub(crate) fn write(&self) {
        self.0.with_mut(|_| {});
    }
}

pub(crate) fn fence(order: Ordering) {
    if IN_MODEL.get() { loom::sync::atomic::fence(order) } else { std::sync::atomic::fence(order) }
}

pub(crate) fn sleep(time: Duration) {
    if IN_MODEL.get() { loom::thread::yield_now() } else { std::thread::sleep(time) }
}

macro_rules! atomic {
    ($name:ident($value:ty): $($update:ident)*) => {
        pub(crate) enum $name {
            Real(std::sync::atomic::$name),
            Modelled(loom::sync::atomic::$name),
        }

        #[allow(dead_code, reason = "each type has the methods that any of them needs")]
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                if IN_MODEL.get() {
                    Self::Modelled(loom::sync::atomic::$name::new(value))
                } else {
                    Self::Real(value.into())
                }
            }

            atomic!(@forward load(order: Ordering) -> $value);
            atomic!(@forward store(value: $value, order: Ordering) -> ());
            atomic!(@forward compare_exchange(
                current: $value, new: $value, success: Ordering, failure: Ordering
            ) -> Result<$value, $value>);
            $(atomic!(@forward $update(value: $value, order: Ordering) -> $value);)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new(Default::default())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.load(Ordering::Relaxed).fmt(formatter)
            }
        }
    };
    (@forward $method:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        pub(crate) fn $method(&self, $($argument: $type),*) -> $result {
            match self {
                Self::Real(atomic) => atomic.$method($($argument),*),
                Self::Modelled(atomic) => atomic.$method($($argument),*),
            }
        }
    };
}

atomic!(AtomicBool(bool): swap);
atomic!(AtomicU8(u8): swap);
atomic!(AtomicU64(u64): swap fetch_add fetch_sub fetch_or fetch_and);
atomic!(AtomicUsize(usize): swap fetch_add fetch_sub);

#[derive(Debug)]
pub(crate) enum Mutex<T> {
    Real(std::sync::Mutex<T>),
    Modelled(loom::sync::Mutex<T>),
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        if IN_MODEL.get() {
            Self::Modelled(Default::default())
        } else {
            Self::Real(Default::default())
        }
    }
}

impl<T> Mutex<T> {
    pub(crate) fn lock(&self) -> LockResult<Box<dyn DerefMut<Target = T> + '_>> {
        Ok(match self {
            Self::Real(mutex) => Box::new(mutex.lock().unwrap_or_else(PoisonError::into_inner)),
            Self::Modelled(mutex) => Box::new(mutex.lock().unwrap_or_else(PoisonError::into_inner)),
        })
    }
}
