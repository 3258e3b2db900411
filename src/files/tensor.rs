//! Arrays of any shape and number type, as the binary formats hold them.

use std::fmt;

use super::bytes::{Bytes, Origin};
use crate::data::Layout;
use crate::{Array, Element, Result};

/// A stored type. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Kind {
    Float(Element),
    Integer { size: usize, is_signed: bool },
    Text,
    Unsupported(String),
}

impl Kind {
    pub fn size(&self) -> usize {
        match *self {
            Self::Float(element) => element.size(),
            Self::Integer { size, .. } => size,
            Self::Text | Self::Unsupported(_) => 0,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(element) => element.fmt(formatter),
            Self::Integer { size, is_signed } => {
                write!(formatter, "{}{}", if *is_signed { 'i' } else { 'u' }, 8 * size)
            }
            Self::Text => write!(formatter, "text"),
            Self::Unsupported(name) => write!(formatter, "{name}"),
        }
    }
}

/// One named thing in a file. Its values are not touched until it is chosen.
pub(super) struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub kind: Kind,
    pub load: Box<dyn Fn() -> Result<Loaded>>,
}

pub(super) enum Loaded {
    Numbers(Tensor),
    Texts(Vec<String>),
}

/// The offset and the strides are in bytes.
#[derive(Clone)]
pub(super) struct Tensor {
    pub storage: Bytes,
    pub kind: Kind,
    pub swap_bytes: bool,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

/// The strides of values of `size` bytes that lie with the last axis contiguous.
pub(super) fn packed_strides(shape: &[usize], size: usize) -> Vec<usize> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().fold(size, |stride, &length| stride.saturating_mul(length)))
        .collect()
}

/// The offset of every index into these axes, with the last axis moving fastest.
pub(super) fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&length, &stride)| {
        outer.iter().flat_map(|&offset| (0..length).map(move |index| offset + index * stride)).collect()
    })
}

impl Tensor {
    /// Checks that every value lies in the `available` bytes from the offset.
    pub fn checked(self, available: usize, origin: &Origin) -> Result<Loaded> {
        let reach = |end: usize, (length, stride): (&usize, &usize)| {
            end.saturating_add(length.saturating_sub(1).saturating_mul(*stride))
        };
        let needed = self.shape.iter().zip(&self.strides).fold(self.kind.size(), reach);
        // Zero strides could otherwise make a few bytes stand for any number of values.
        let values = self.shape.iter().fold(1_usize, |count, &length| count.saturating_mul(length));
        if values == 0 {
            return Err(crate::Error::Empty { input: origin.name.clone() });
        } else if needed > available || values / 4096 > available {
            let Self { shape, kind, .. } = self;
            return Err(origin.fault(format!(
                "its header claims {shape:?} values of {kind}, but only {available} bytes follow; is it truncated?"
            )));
        }
        Ok(Loaded::Numbers(self))
    }

    /// Every value in order, if they are integers.
    pub fn integers(&self) -> Option<impl Iterator<Item = i128>> {
        let Kind::Integer { size, is_signed } = self.kind else { return None };
        let (bytes, outer) = (self.storage.bytes(), self.shape.len().min(1));
        let inner = offsets(&self.shape[outer..], &self.strides[outer..]);
        let starts = offsets(&self.shape[..outer], &self.strides[..outer]);
        Some((0..starts.len() * inner.len()).map(move |index| {
            let digits = bytes[self.offset + starts[index / inner.len()] + inner[index % inner.len()]..][..size].iter();
            let append = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
            let is_big_endian = self.swap_bytes == cfg!(target_endian = "little");
            let word = if is_big_endian { digits.fold(0, append) } else { digits.rfold(0, append) };
            let unused = 64 - 8 * size;
            if is_signed { ((word << unused) as i64 >> unused).into() } else { word.into() }
        }))
    }

    /// The values as floats, of the type that is returned too. Integers are copied to float64.
    pub fn into_floats(self, origin: &Origin) -> Result<(Self, Element)> {
        if let Kind::Float(element) = self.kind {
            return Ok((self, element));
        }
        let integers = self.integers().ok_or_else(|| origin.fault(format!("holds {}, not numbers", self.kind)))?;
        let storage = origin.decode(8 * self.shape.iter().product::<usize>(), |target| {
            let targets = bytemuck::cast_slice_mut::<u8, f64>(target).iter_mut();
            // The processor converts 64 bits by itself.
            let float = |value: i128| if value < 0 { value as i64 as f64 } else { value as u64 as f64 };
            targets.zip(integers).for_each(|(target, value)| *target = float(value));
            Ok(())
        })?;
        let strides = packed_strides(&self.shape, 8);
        Ok((
            Self { storage, kind: Kind::Float(Element::F64), swap_bytes: false, offset: 0, shape: self.shape, strides },
            Element::F64,
        ))
    }

    /// These values as a matrix with the given shape and strides.
    pub fn layout(&self, element: Element, shape: [usize; 2], strides: [usize; 2]) -> Layout {
        Layout { element, swap_bytes: self.swap_bytes, offset: self.offset, shape, strides }
    }

    /// Drops axes of length 1 until two are left. A lone axis is a row. `None` if more remain.
    pub fn matrix(&self, element: Element, name: &str) -> Option<Array<'static>> {
        let mut axes: Vec<(usize, usize)> = self.shape.iter().copied().zip(self.strides.iter().copied()).collect();
        while axes.len() > 2 {
            axes.remove(axes.iter().rposition(|&(length, _)| length == 1)?);
        }
        while axes.len() < 2 {
            axes.insert(0, (1, axes.first().map_or(0, |(length, stride)| length * stride)));
        }
        let layout = self.layout(element, [axes[0].0, axes[1].0], [axes[0].1, axes[1].1]);
        Some(Array::strided(name, self.storage.clone(), layout))
    }
}
