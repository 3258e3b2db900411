//! Where a file's values live: in the mapped file itself, or in room for decoded ones.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use crate::data::{Layout, Storage};
use crate::{Array, Element, Error, Result};

/// Smaller files are read, since a process may hold only so many maps.
const MAPPED_BYTES: u64 = 1 << 18;
/// A smaller file stays mapped between passes. A larger one gives its pages back as they are read.
const STREAMED_BYTES: usize = 1 << 30;

pub(super) type Bytes = Arc<dyn Storage>;

pub(super) fn open(path: &Path) -> Result<Bytes> {
    let attempt = || -> io::Result<Bytes> {
        let file = File::open(path)?;
        if file.metadata()?.len() < MAPPED_BYTES {
            return Ok(Arc::new(std::fs::read(path)?));
        }
        // SAFETY: the bytes are only ever read as plain data. The docs ask that inputs stay unchanged during a run.
        let map = unsafe { Mmap::map(&file) }?;
        Ok(Arc::new(Map { is_streamed: map.len() > STREAMED_BYTES, map }))
    };
    attempt().map_err(|error| Error::unreadable(path.display(), error))
}

#[cfg_attr(not(unix), allow(dead_code))]
struct Map {
    map: Mmap,
    /// Only ever set for a map of a file.
    is_streamed: bool,
}

// Advice that the system declines changes only the speed, so its errors are dropped.
impl Storage for Map {
    fn bytes(&self) -> &[u8] {
        &self.map
    }

    #[cfg(unix)]
    fn prefetch(&self, bytes: Range<usize>) {
        if self.is_streamed {
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, bytes.start, bytes.len());
        }
    }

    #[cfg(unix)]
    fn release(&self, bytes: Range<usize>) {
        if self.is_streamed {
            // SAFETY: the map is shared and read-only, so a dropped page comes back from the file unchanged.
            let _ = unsafe {
                self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len())
            };
        }
    }
}

/// One file being read: its name for messages, and the memory that decoding it may take.
#[derive(Clone)]
pub(super) struct Origin {
    pub name: String,
    pub memory: u64,
}

impl Origin {
    pub fn fault(&self, cause: impl ToString) -> Error {
        Error::unreadable(&self.name, cause)
    }

    /// Lets `write` fill `length` zeroed bytes. Past the allowed memory, they lie in a temporary file.
    pub fn decode(&self, length: usize, write: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Bytes> {
        const LARGEST: usize = 1 << 42;
        if length > LARGEST {
            return Err(self.fault(format!("claims to hold {length} bytes of values")));
        } else if (length as u64) < MAPPED_BYTES {
            let mut words = vec![0_u64; length.div_ceil(8)];
            write(&mut bytemuck::cast_slice_mut(&mut words)[..length])?;
            return Ok(Arc::new(words));
        }
        let is_streamed = length as u64 > self.memory;
        let no_room = |error: io::Error| Error::Unwritable {
            path: format!("the decoded values of {}", self.name),
            cause: error.to_string(),
        };
        let mut map = if is_streamed { temporary(length) } else { MmapMut::map_anon(length) }.map_err(no_room)?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        write(&mut map)?;
        Ok(Arc::new(Map { map: map.make_read_only().map_err(no_room)?, is_streamed }))
    }

    /// The same for a matrix, which `write` fills row by row.
    pub fn matrix(
        &self,
        element: Element,
        shape: [usize; 2],
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Array<'static>> {
        if shape.contains(&0) {
            return Err(Error::Empty { input: self.name.clone() });
        }
        let strides = [shape[1].saturating_mul(element.size()), element.size()];
        let storage = self.decode(shape[0].saturating_mul(strides[0]), write)?;
        Ok(Array::strided(&self.name, storage, Layout { element, swap_bytes: false, offset: 0, shape, strides }))
    }
}

fn temporary(length: usize) -> io::Result<MmapMut> {
    let mut file = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
    // Writing it out first makes a full disk an error here, rather than a signal later.
    io::copy(&mut io::repeat(0).take(length as u64), &mut file)?;
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { MmapMut::map_mut(&file.into_inner()?) }
}
