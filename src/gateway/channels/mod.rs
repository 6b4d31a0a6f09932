//! Connects each configured channel to a stack of its own.

mod builder;
mod connected;
mod given;
mod menus;

pub(super) use self::{
    connected::{Connected, connect_all},
    given::Given,
};
