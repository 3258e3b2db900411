//! Several sources read as one.

use std::ops::Range;

use super::concepts::check_widths;
use super::{Element, Rows, Scratch, SharedRows, Values};
use crate::{Error, Result};

/// Equally wide sources, one below the other.
pub struct Stack<'a> {
    name: String,
    parts: Vec<SharedRows<'a>>,
    /// The first row of each part, and then the total.
    starts: Vec<usize>,
    element: Element,
}

impl<'a> Stack<'a> {
    /// Parts of different float types are read as float64.
    pub fn new(name: impl Into<String>, parts: Vec<SharedRows<'a>>) -> Result<Self> {
        let name = name.into();
        let Some(first) = parts.first() else { return Err(Error::Empty { input: name }) };
        let mut starts = vec![0];
        for part in &parts {
            check_widths(part.name(), [part.count(), part.width()], first.name(), [first.count(), first.width()])?;
            starts.push(starts[starts.len() - 1] + part.count());
        }
        let element =
            if parts.iter().all(|part| part.element() == first.element()) { first.element() } else { Element::F64 };
        Ok(Self { name, parts, starts, element })
    }

    /// The parts that hold `rows`, each with its own share of them.
    fn shares(&self, rows: Range<usize>) -> impl Iterator<Item = (&SharedRows<'a>, Range<usize>)> {
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let parts =
            self.parts[first..].iter().zip(&self.starts[first..]).take_while(move |&(_, &start)| start < rows.end);
        parts.map(move |(part, &start)| (part, rows.start.saturating_sub(start)..part.count().min(rows.end - start)))
    }
}

impl Rows for Stack<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self) -> usize {
        self.starts[self.parts.len()]
    }

    fn width(&self) -> usize {
        self.parts[0].width()
    }

    fn is_volatile(&self) -> bool {
        self.parts.iter().any(|part| part.is_volatile())
    }

    fn element(&self) -> Element {
        self.element
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        if let Some((part, share)) = self.shares(rows.clone()).next()
            && (share.len(), part.element()) == (rows.len(), self.element)
        {
            return part.read(share, scratch);
        }
        scratch.fill(self.element, rows.len() * self.width(), |mut target| {
            let mut inner = Scratch::default();
            for (part, share) in self.shares(rows) {
                let (filled, rest) = target.split_at_mut(share.len() * self.width() * self.element.size());
                let values = part.read(share, &mut inner)?;
                if part.element() == self.element {
                    filled.copy_from_slice(values.bytes());
                } else {
                    values.widen(bytemuck::cast_slice_mut(filled));
                }
                target = rest;
            }
            Ok(())
        })
    }

    fn locate(&self, row: usize) -> (&str, usize) {
        self.shares(row..row + 1).next().map_or((&self.name, row), |(part, share)| part.locate(share.start))
    }

    fn peek(&self, rows: Range<usize>) -> &[u8] {
        self.shares(rows).next().map_or(&[], |(part, share)| part.peek(share))
    }

    fn prefetch(&self, rows: Range<usize>) {
        self.shares(rows).for_each(|(part, share)| part.prefetch(share));
    }

    fn release(&self, rows: Range<usize>) {
        self.shares(rows).for_each(|(part, share)| part.release(share));
    }
}
