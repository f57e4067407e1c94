//! The notation in which the contract is written.
//!
//! Each macro yields a Rust item and an [`Item`] that describes it to the generator.

use std::marker::PhantomData;

/// The description of one definition.
pub(crate) struct Item {
    pub name: &'static str,
    pub doc: &'static str,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Constant { value: u64 },
    Choice { bits: u32, variants: &'static [Variant] },
    Layout { bits: u32, fields: &'static [Field] },
    Register { offset: u64, count: usize, stride: u64, access: &'static str, layout: &'static str },
}

pub(crate) struct Variant {
    pub name: &'static str,
    pub doc: &'static str,
    pub value: u64,
}

pub(crate) struct Field {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: &'static str,
    pub start: u32,
    pub end: u32,
}

/// A value that is stored in one little-endian word.
pub trait Layout: Copy {
    /// The word that holds it.
    type Word;

    /// Packs the value. Each field is cut to its width.
    fn pack(self) -> Self::Word;

    /// Unpacks a word. Reserved bits are ignored.
    fn unpack(word: Self::Word) -> Self;
}

impl Layout for u32 {
    type Word = u32;

    fn pack(self) -> u32 {
        self
    }

    fn unpack(word: u32) -> u32 {
        word
    }
}

/// The type of a field.
pub(crate) trait FieldValue {
    fn to_raw(self) -> u64;
    fn from_raw(raw: u64) -> Self;
}

impl FieldValue for bool {
    fn to_raw(self) -> u64 {
        self.into()
    }

    fn from_raw(raw: u64) -> bool {
        raw != 0
    }
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl FieldValue for $integer {
            fn to_raw(self) -> u64 {
                self.into()
            }

            fn from_raw(raw: u64) -> Self {
                raw as Self
            }
        }
    )*};
}
integer_fields!(u8, u16, u32, u64);

/// A 32-bit register that holds an `L`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register<L> {
    offset: u64,
    layout: PhantomData<L>,
}

impl<L> Register<L> {
    pub(crate) const fn new(offset: u64) -> Self {
        Self { offset, layout: PhantomData }
    }

    /// Its distance in bytes from the start of its BAR or doorbell page.
    pub const fn offset(&self) -> u64 {
        self.offset
    }
}

/// Evenly spaced registers that each hold an `L`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterArray<L> {
    first: Register<L>,
    count: usize,
    stride: u64,
}

impl<L> RegisterArray<L> {
    pub(crate) const fn new(offset: u64, count: usize, stride: u64) -> Self {
        Self { first: Register::new(offset), count, stride }
    }

    /// The register at `index`.
    ///
    /// # Panics
    /// If the array has no such register.
    pub const fn at(&self, index: usize) -> Register<L> {
        assert!(index < self.count, "register index out of range");
        Register::new(self.first.offset + index as u64 * self.stride)
    }

    /// The index of the register at `offset`, if it is one of these.
    pub fn index_of(&self, offset: u64) -> Option<usize> {
        let distance = offset.checked_sub(self.first.offset)?;
        let index = (distance / self.stride) as usize;
        (distance % self.stride == 0 && index < self.count).then_some(index)
    }
}

/// Defines numbers, and `CONSTANTS` to describe them.
macro_rules! constants {
    ($($(#[doc = $doc:literal])+ $name:ident: $kind:ty = $value:expr;)+) => {
        $($(#[doc = $doc])+ pub const $name: $kind = $value;)+

        pub(crate) const CONSTANTS: &[$crate::define::Item] = &[$($crate::define::Item {
            name: stringify!($name),
            doc: concat!($($doc),+),
            shape: $crate::define::Shape::Constant { value: $name as u64 },
        }),+];
    };
}

/// Defines enumerations, and `CHOICES` to describe them. An unknown value reads as the first variant.
macro_rules! choices {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident: $bits:literal bits {
            $($(#[doc = $variant_doc:literal])+ $variant:ident = $value:literal,)+
        }
    )+) => {
        $(
            $(#[doc = $doc])+
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
            pub enum $name {
                $($(#[doc = $variant_doc])+ $variant = $value,)+
            }

            impl $name {
                /// Every variant, in order.
                pub const ALL: &[Self] = &[$(Self::$variant),+];
            }

            impl Default for $name {
                fn default() -> Self {
                    Self::ALL[0]
                }
            }

            impl $crate::define::FieldValue for $name {
                fn to_raw(self) -> u64 {
                    self as u64
                }

                fn from_raw(raw: u64) -> Self {
                    match raw {
                        $($value => Self::$variant,)+
                        _ => Self::default(),
                    }
                }
            }
        )+

        pub(crate) const CHOICES: &[$crate::define::Item] = &[$($crate::define::Item {
            name: stringify!($name),
            doc: concat!($($doc),+),
            shape: $crate::define::Shape::Choice {
                bits: $bits,
                variants: &[$($crate::define::Variant {
                    name: stringify!($variant),
                    doc: concat!($($variant_doc),+),
                    value: $value,
                }),+],
            },
        }),+];
    };
}

/// Defines structures of bit fields, and `LAYOUTS` to describe them.
macro_rules! layouts {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident: $bits:literal bits in $word:ty {
            $($(#[doc = $field_doc:literal])+ $field:ident: $kind:ty = $start:literal..$end:literal,)+
        }
    )+) => {
        $(
            $(#[doc = $doc])+
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name {
                $($(#[doc = $field_doc])+ pub $field: $kind,)+
            }

            impl $crate::Layout for $name {
                type Word = $word;

                #[inline]
                fn pack(self) -> $word {
                    use $crate::define::FieldValue;
                    0 $(| bitfield!($word, $start, $end).val(self.$field.to_raw() as $word).value)+
                }

                #[inline]
                fn unpack(word: $word) -> Self {
                    use $crate::define::FieldValue;
                    Self { $($field: <$kind>::from_raw(bitfield!($word, $start, $end).read(word) as u64),)+ }
                }
            }
        )+

        pub(crate) const LAYOUTS: &[$crate::define::Item] = &[$($crate::define::Item {
            name: stringify!($name),
            doc: concat!($($doc),+),
            shape: $crate::define::Shape::Layout {
                bits: $bits,
                fields: &[$($crate::define::Field {
                    name: stringify!($field),
                    doc: concat!($($field_doc),+),
                    kind: stringify!($kind),
                    start: $start,
                    end: $end,
                }),+],
            },
        }),+];
    };
}

macro_rules! bitfield {
    ($word:ty, $start:literal, $end:literal) => {
        tock_registers::fields::Field::<$word, ()>::new(
            <$word>::MAX >> (<$word>::BITS - ($end - $start)),
            $start,
        )
    };
}

/// Defines registers and arrays of them (`[count, stride]`), and `REGISTERS` to describe them.
macro_rules! registers {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident: $access:ident $layout:ty = $offset:literal $([$count:expr, $stride:literal])?;
    )+) => {
        $(registers!(@item $(#[doc = $doc])+ $name $layout, $offset $(, $count, $stride)?);)+

        pub(crate) const REGISTERS: &[$crate::define::Item] = &[$($crate::define::Item {
            name: stringify!($name),
            doc: concat!($($doc),+),
            shape: {
                let (count, stride) = [$(($count, $stride),)? (1, 4)][0];
                $crate::define::Shape::Register {
                    offset: $offset,
                    count,
                    stride,
                    access: stringify!($access),
                    layout: stringify!($layout),
                }
            },
        }),+];
    };
    (@item $(#[$doc:meta])+ $name:ident $layout:ty, $offset:literal) => {
        $(#[$doc])+ pub const $name: $crate::Register<$layout> = $crate::Register::new($offset);
    };
    (@item $(#[$doc:meta])+ $name:ident $layout:ty, $offset:literal, $count:expr, $stride:literal) => {
        $(#[$doc])+
        pub const $name: $crate::RegisterArray<$layout> = $crate::RegisterArray::new($offset, $count, $stride);
    };
}
