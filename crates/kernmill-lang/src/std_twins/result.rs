//! `Result`'s methods.

use std::ops::Deref;

use kernmill_macros::twins;

use crate::abi::operators;

#[twins(Result<T, E>)]
pub trait ResultMethods<T, E> {
    #[built_in(Std)]
    fn expect(self, message: &str) -> T;

    fn expect_err(self, message: &str) -> E {
        self.err().expect(message)
    }

    fn is_ok(&self) -> bool {
        matches!(self, Result::Ok(_))
    }

    fn is_err(&self) -> bool {
        matches!(self, Result::Err(_))
    }

    fn is_ok_and(self, test: impl FnOnce(T) -> bool) -> bool {
        self.ok().is_some_and(test)
    }

    fn is_err_and(self, test: impl FnOnce(E) -> bool) -> bool {
        self.err().is_some_and(test)
    }

    fn ok(self) -> Option<T> {
        if let Result::Ok(value) = self { Some(value) } else { None }
    }

    fn err(self) -> Option<E> {
        if let Result::Err(error) = self { Some(error) } else { None }
    }

    fn unwrap(self) -> T {
        self.expect("called `Result::unwrap()` on an `Err` value")
    }

    fn unwrap_err(self) -> E {
        self.expect_err("called `Result::unwrap_err()` on an `Ok` value")
    }

    fn unwrap_or(self, default: T) -> T {
        self.ok().unwrap_or(default)
    }

    fn unwrap_or_else(self, default: impl FnOnce(E) -> T) -> T {
        self.map_or_else(default, |value| value)
    }

    fn unwrap_or_default(self) -> T
    where
        T: operators::Default,
    {
        self.ok().unwrap_or_default()
    }

    fn map<U>(self, change: impl FnOnce(T) -> U) -> Result<U, E> {
        self.and_then(|value| Ok(change(value)))
    }

    fn map_err<F>(self, change: impl FnOnce(E) -> F) -> Result<T, F> {
        self.or_else(|error| Err(change(error)))
    }

    fn map_or<U>(self, default: U, change: impl FnOnce(T) -> U) -> U {
        self.ok().map_or(default, change)
    }

    fn map_or_else<U>(self, default: impl FnOnce(E) -> U, change: impl FnOnce(T) -> U) -> U {
        match self {
            Result::Ok(value) => change(value),
            Result::Err(error) => default(error),
        }
    }

    fn and<U>(self, next: Result<U, E>) -> Result<U, E> {
        self.and_then(|_| next)
    }

    fn and_then<U>(self, next: impl FnOnce(T) -> Result<U, E>) -> Result<U, E> {
        self.map_or_else(|error| Err(error), next)
    }

    fn or<F>(self, other: Result<T, F>) -> Result<T, F> {
        self.or_else(|_| other)
    }

    fn or_else<F>(self, other: impl FnOnce(E) -> Result<T, F>) -> Result<T, F> {
        self.map_or_else(other, |value| Ok(value))
    }

    fn copied(self) -> Result<T::Target, E>
    where
        T: Deref<Target: Copy>,
    {
        self.map(|value| *value)
    }

    fn as_ref(&self) -> Result<&T, &E> {
        match self {
            Result::Ok(value) => Ok(value),
            Result::Err(error) => Err(error),
        }
    }

    fn as_mut(&mut self) -> Result<&mut T, &mut E> {
        match self {
            Result::Ok(value) => Ok(value),
            Result::Err(error) => Err(error),
        }
    }
}
