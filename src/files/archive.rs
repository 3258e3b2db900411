//! Zip archives, which `.npz` and `.pt` files are.

use std::io::{Cursor, Read};
use std::ops::Range;

use zip::{CompressionMethod, ZipArchive};

use super::bytes::{Bytes, Origin};
use crate::Result;

/// Deflate cannot shrink data by more than this.
const BEST_RATIO: u64 = 1032;

#[derive(Clone)]
struct Shared(Bytes);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

#[derive(Clone)]
pub(super) struct Archive {
    zip: ZipArchive<Cursor<Shared>>,
    bytes: Bytes,
    origin: Origin,
}

/// Where a member's contents lie.
#[derive(Clone)]
pub(super) struct Member {
    pub bytes: Bytes,
    pub range: Range<usize>,
}

impl Archive {
    pub fn new(bytes: Bytes, origin: &Origin) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(Shared(bytes.clone())));
        let zip = zip.map_err(|error| origin.fault(format!("not a whole zip archive ({error}); is it truncated?")))?;
        Ok(Self { zip, bytes, origin: origin.clone() })
    }

    pub fn names(&self) -> Vec<String> {
        self.zip.file_names().flatten().map(Into::into).collect()
    }

    pub fn read_with<T>(&self, name: &str, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
        read(&mut self.zip.clone().by_name(name).map_err(|error| self.origin.fault(format!("{name}: {error}")))?)
    }

    /// A stored member is used where it lies, and a compressed one is inflated.
    pub fn member(&self, name: &str) -> Result<Member> {
        let (mut zip, fault) = (self.zip.clone(), |cause: String| self.origin.fault(format!("{name}: {cause}")));
        let mut file = zip.by_name(name).map_err(|error| fault(error.to_string()))?;
        let (is_stored, total) = (file.compression() == CompressionMethod::Stored, self.bytes.bytes().len() as u64);
        let (start, size) = (file.data_start().unwrap_or(total), file.size());
        if size > total.saturating_sub(start).saturating_mul(if is_stored { 1 } else { BEST_RATIO }) {
            return Err(fault(format!("claims {size} bytes, more than the archive holds")));
        } else if is_stored {
            return Ok(Member { bytes: self.bytes.clone(), range: start as usize..(start + size) as usize });
        }
        // Reading past the end is what checks the CRC.
        let inflate = |target: &mut [u8]| {
            file.read_exact(target)
                .and_then(|()| file.read(&mut [0]))
                .map(drop)
                .map_err(|error| fault(error.to_string()))
        };
        Ok(Member { bytes: self.origin.decode(size as usize, inflate)?, range: 0..size as usize })
    }
}
