//! A few things of a kind, which are made when they are first needed, and used again unless they were spoilt.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

pub(super) struct Spares<T> {
    idle: Rc<RefCell<Vec<T>>>,
    most: usize,
}

/// To drop it, and not give it back, destroys the thing and makes way for a new one.
pub(crate) struct Lease<T> {
    pub(super) item: T,
    home: Rc<RefCell<Vec<T>>>,
}

impl<T> Spares<T> {
    pub fn new(most: usize) -> Self {
        Self { idle: Rc::default(), most }
    }

    /// `None` if all are in use. Once `make` has failed, there are never more than there were then.
    pub fn take(&mut self, make: impl FnOnce() -> io::Result<T>) -> io::Result<Option<Lease<T>>> {
        let (mut item, in_use) = (self.idle.borrow_mut().pop(), Rc::strong_count(&self.idle) - 1);
        if item.is_none() && in_use < self.most {
            item = Some(make().inspect_err(|_| self.most = in_use)?);
        }
        Ok(item.map(|item| Lease { item, home: self.idle.clone() }))
    }
}

impl<T> Lease<T> {
    pub(super) fn give_back(self) {
        self.home.borrow_mut().push(self.item);
    }
}

#[cfg(test)]
#[test]
fn things_are_reused_and_replaced_within_their_limit() {
    let mut spares = Spares::new(2);
    let mut take = |number| spares.take(|| Ok(number)).unwrap();
    let (first, second) = (take(1).unwrap(), take(2).unwrap());
    assert!(take(3).is_none());
    first.give_back();
    drop(second);
    let (reused, new) = (take(4).unwrap(), take(5).unwrap());
    assert_eq!((reused.item, new.item), (1, 5));
    drop(new);
    assert!(spares.take(|| Err(io::ErrorKind::Other.into())).is_err());
    assert!(spares.take(|| Ok(6)).unwrap().is_none());
}
