//! The float types that rows come in.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// A float type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    /// IEEE half precision.
    F16,
    /// The top 16 bits of a float32.
    Bf16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

impl Element {
    /// Bytes per value.
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The distance from 1 to the next larger value.
    pub(crate) fn epsilon(self) -> f64 {
        match self {
            Self::F16 => f16::EPSILON.into(),
            Self::Bf16 => bf16::EPSILON.into(),
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
        }
    }
}

/// The Rust type of an [`Element`].
pub trait Float: bytemuck::Pod + Send + Sync {
    /// Which element this is.
    const ELEMENT: Element;
}

impl Float for f16 {
    const ELEMENT: Element = Element::F16;
}
impl Float for bf16 {
    const ELEMENT: Element = Element::Bf16;
}
impl Float for f32 {
    const ELEMENT: Element = Element::F32;
}
impl Float for f64 {
    const ELEMENT: Element = Element::F64;
}

/// A run of values in the type that they are stored in.
#[derive(Debug, Clone, Copy)]
pub struct Values<'a> {
    element: Element,
    /// Aligned for `element`.
    bytes: &'a [u8],
}

impl<'a, T: Float> From<&'a [T]> for Values<'a> {
    fn from(values: &'a [T]) -> Self {
        Self { element: T::ELEMENT, bytes: bytemuck::cast_slice(values) }
    }
}

impl<'a> Values<'a> {
    /// `None` if the bytes are not aligned for the type.
    pub(crate) fn from_bytes(element: Element, bytes: &'a [u8]) -> Option<Self> {
        bytes.as_ptr().addr().is_multiple_of(element.size()).then_some(Self { element, bytes })
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn get<T: Float>(self) -> Option<&'a [T]> {
        (self.element == T::ELEMENT).then(|| bytemuck::cast_slice(self.bytes))
    }

    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        let size = self.element.size();
        Self { bytes: &self.bytes[range.start * size..range.end * size], ..self }
    }

    pub(crate) fn widen(self, target: &mut [f64]) {
        use bytemuck::cast_slice;
        match self.element {
            Element::F16 => cast_slice::<_, f16>(self.bytes).convert_to_f64_slice(target),
            Element::Bf16 => cast_slice::<_, bf16>(self.bytes).convert_to_f64_slice(target),
            Element::F32 => {
                target.iter_mut().zip(cast_slice::<_, f32>(self.bytes)).for_each(|(to, &from)| *to = from.into());
            }
            Element::F64 => target.copy_from_slice(cast_slice(self.bytes)),
        }
    }
}

/// Reusable room for rows that have to be copied.
#[derive(Debug, Default)]
pub struct Scratch(Vec<u64>);

impl Scratch {
    /// Room for `count` values, with arbitrary contents.
    pub fn floats<T: Float>(&mut self, count: usize) -> &mut [T] {
        bytemuck::cast_slice_mut(self.room(count * size_of::<T>()))
    }

    /// Lets `write` fill in the bytes of `count` values, and returns those values.
    pub(crate) fn fill(
        &mut self,
        element: Element,
        count: usize,
        write: impl FnOnce(&mut [u8]) -> crate::Result<()>,
    ) -> crate::Result<Values<'_>> {
        let bytes = self.room(count * element.size());
        write(bytes)?;
        Ok(Values { element, bytes })
    }

    fn room(&mut self, bytes: usize) -> &mut [u8] {
        self.0.resize(self.0.len().max(bytes.div_ceil(8)), 0);
        &mut bytemuck::cast_slice_mut(&mut self.0)[..bytes]
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}
