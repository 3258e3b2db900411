//! The safetensors format.

use safetensors::{Dtype, SafeTensors};

use super::bytes::{Bytes, Origin};
use super::tensor::{Entry, Kind, Tensor, packed_strides};
use crate::{Element, Result};

pub(super) fn entries(bytes: Bytes, origin: &Origin) -> Result<Vec<Entry>> {
    let (header_bytes, header) = SafeTensors::read_metadata(bytes.bytes())
        .map_err(|error| origin.fault(format!("not a whole safetensors file: {error}")))?;
    let entry = |name: String| {
        let info = header.info(&name)?;
        let (kind, shape, (start, end), origin) =
            (kind(info.dtype), info.shape.clone(), info.data_offsets, origin.clone());
        let tensor = Tensor {
            storage: bytes.clone(),
            kind: kind.clone(),
            swap_bytes: cfg!(target_endian = "big"),
            offset: size_of::<u64>() + header_bytes + start,
            shape: shape.clone(),
            strides: packed_strides(&shape, kind.size()),
        };
        Some(Entry { name, shape, kind, load: Box::new(move || tensor.clone().checked(end - start, &origin)) })
    };
    Ok(header.offset_keys().into_iter().filter_map(entry).collect())
}

fn kind(stored: Dtype) -> Kind {
    use Dtype::*;
    match stored {
        F16 => Kind::Float(Element::F16),
        BF16 => Kind::Float(Element::Bf16),
        F32 => Kind::Float(Element::F32),
        F64 => Kind::Float(Element::F64),
        I8 | I16 | I32 | I64 => Kind::Integer { size: stored.bitsize() / 8, is_signed: true },
        BOOL | U8 | U16 | U32 | U64 => Kind::Integer { size: stored.bitsize() / 8, is_signed: false },
        other => Kind::Unsupported(format!("type {other}")),
    }
}
