/// Implements `Debug` with only the named fields, for a type that also holds a closure, a secret or
/// a user's text.
macro_rules! debug_fields {
    ($name:ident $(<$($type:ident $(: $bound:ident)?),+>)? $(, $($field:tt).+)*) => {
        impl $(<$($type $(: std::fmt::$bound)?),+>)? std::fmt::Debug for $name $(<$($type),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $(.field([$(stringify!($field)),+].last().unwrap_or(&""), &self.$($field).+))*
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use debug_fields;
