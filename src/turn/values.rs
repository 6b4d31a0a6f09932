//! The typed values of a turn. There are few, so a list is faster than a map.

use std::any::Any;

#[derive(Default)]
pub(super) struct Values(Vec<Box<dyn Value>>);

trait Value: Any + Send {
    /// Takes in `later`, which is of the same type.
    fn merge(&mut self, later: Box<dyn Any>);
}

struct Slot<T> {
    value: T,
    merge: fn(&mut T, T),
}

impl<T: Send + 'static> Value for Slot<T> {
    fn merge(&mut self, later: Box<dyn Any>) {
        if let Ok(later) = later.downcast::<Self>() {
            (self.merge)(&mut self.value, later.value);
        }
    }
}

impl Values {
    pub(super) fn get_mut<T: 'static>(&mut self) -> Option<&mut T> {
        self.slot().map(|slot| &mut slot.value)
    }

    /// Gives back the value that it replaces.
    pub(super) fn insert<T: Send + 'static>(
        &mut self,
        value: T,
        merge: fn(&mut T, T),
    ) -> Option<T> {
        let new = Slot { value, merge };
        if let Some(slot) = self.slot() {
            return Some(std::mem::replace(slot, new).value);
        }
        self.0.push(Box::new(new));
        None
    }

    pub(super) fn merge(&mut self, later: Self) {
        let type_of = |value: &dyn Value| (value as &dyn Any).type_id();
        for value in later.0 {
            let mut own = self.0.iter_mut();
            match own.find(|own| type_of(&***own) == type_of(&*value)) {
                Some(own) => own.merge(value),
                None => self.0.push(value),
            }
        }
    }

    fn slot<T: 'static>(&mut self) -> Option<&mut Slot<T>> {
        let mut values = self.0.iter_mut();
        values.find_map(|value| (&mut **value as &mut dyn Any).downcast_mut())
    }
}
