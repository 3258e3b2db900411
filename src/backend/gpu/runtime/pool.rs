//! Idle buffers by size class.

use std::collections::BTreeMap;

use wgpu::Buffer;

const MIN_BUFFER_BYTES: u64 = 1 << 12;
/// Size classes double up to this, and then grow in eighths.
const MAX_DOUBLED_BYTES: u64 = 1 << 20;

/// Each class is sorted, so that a repeated job gets the same buffers and can reuse its bind groups.
#[derive(Default)]
pub(super) struct BufferPool {
    classes: BTreeMap<u64, Vec<Buffer>>,
    idle_bytes: u64,
}

/// The size of the buffers that serve a request for `bytes`.
pub(super) fn get_size_class(bytes: u64) -> u64 {
    let doubled = bytes.next_power_of_two().max(MIN_BUFFER_BYTES);
    if doubled <= MAX_DOUBLED_BYTES { doubled } else { bytes.next_multiple_of(doubled / 16) }
}

impl BufferPool {
    /// The smallest idle buffer with a size in this range.
    pub fn take(&mut self, sizes: impl std::ops::RangeBounds<u64>) -> Option<Buffer> {
        let buffer = self.classes.range_mut(sizes).find_map(|(_, buffers)| buffers.pop())?;
        self.idle_bytes -= buffer.size();
        Some(buffer)
    }

    pub fn insert(&mut self, buffer: Buffer) {
        self.idle_bytes += buffer.size();
        let buffers = self.classes.entry(buffer.size()).or_default();
        buffers.insert(buffers.partition_point(|other| *other < buffer), buffer);
    }

    pub fn contains(&self, buffer: &Buffer) -> bool {
        self.classes.get(&buffer.size()).is_some_and(|buffers| buffers.binary_search(buffer).is_ok())
    }

    /// Removes and returns the largest buffers, until the rest hold at most `max_bytes`.
    pub fn trim(&mut self, max_bytes: u64) -> Vec<Buffer> {
        let mut removed = Vec::new();
        for buffers in self.classes.values_mut().rev() {
            while let Some(buffer) = buffers.pop_if(|_| self.idle_bytes > max_bytes) {
                self.idle_bytes -= buffer.size();
                removed.push(buffer);
            }
        }
        removed
    }
}
