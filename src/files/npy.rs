//! NumPy's `.npy` and `.npz` formats.

use std::io::Read;

use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar};

use super::archive::{Archive, Member};
use super::bytes::{Bytes, Origin};
use super::tensor::{Entry, Kind, Loaded, Tensor, packed_strides};
use crate::{Element, Result};

pub(super) fn entries(bytes: Bytes, origin: &Origin) -> Result<Vec<Entry>> {
    let whole = Member { range: 0..bytes.bytes().len(), bytes: bytes.clone() };
    Ok(vec![entry("", bytes.bytes(), origin, move || Ok(whole.clone()))?])
}

pub(super) fn archived_entries(archive: &Archive, origin: &Origin) -> Result<Vec<Entry>> {
    let describe = |file: &String| {
        let (name, archive_handle, file_name) = (file.trim_end_matches(".npy"), archive.clone(), file.clone());
        archive.read_with(file, |start| entry(name, start, origin, move || archive_handle.member(&file_name)))
    };
    archive.names().iter().filter(|file| file.ends_with(".npy")).map(describe).collect()
}

fn read_header(start: impl Read, origin: &Origin) -> Result<NpyHeader> {
    NpyHeader::from_reader(start).map_err(|error| origin.fault(format!("not a whole .npy header: {error}")))
}

fn entry(name: &str, start: impl Read, origin: &Origin, open: impl Fn() -> Result<Member> + 'static) -> Result<Entry> {
    let (header, origin) = (read_header(start, origin)?, origin.clone());
    let shape = header.shape().iter().map(|&length| length as usize).collect();
    Ok(Entry { name: name.into(), shape, kind: kind(&header.dtype()), load: Box::new(move || load(open()?, &origin)) })
}

fn kind(stored: &DType) -> Kind {
    let DType::Plain(plain) = stored else { return Kind::Unsupported("a structured type".into()) };
    match (plain.type_char(), plain.size_field() as usize) {
        (TypeChar::Float, 2) => Kind::Float(Element::F16),
        (TypeChar::Float, 4) => Kind::Float(Element::F32),
        (TypeChar::Float, 8) => Kind::Float(Element::F64),
        // NumPy has no bfloat16 of its own, so JAX and ml_dtypes save it as two raw bytes.
        (TypeChar::RawData, 2) => Kind::Float(Element::Bf16),
        (letter @ (TypeChar::Int | TypeChar::Uint | TypeChar::Bool), size @ 1..=8) => {
            Kind::Integer { size, is_signed: letter == TypeChar::Int }
        }
        (TypeChar::UnicodeStr | TypeChar::ByteStr, 1..) => Kind::Text,
        (TypeChar::Object, _) => Kind::Unsupported("pickled objects (type '|O')".into()),
        _ => Kind::Unsupported(format!("type {}", stored.descr())),
    }
}

fn load(Member { bytes, range }: Member, origin: &Origin) -> Result<Loaded> {
    let mut data = &bytes.bytes()[range.clone()];
    let header = read_header(&mut data, origin)?;
    let (kind, available) = (kind(&header.dtype()), data.len());
    if kind == Kind::Text {
        if header.dtype().num_bytes().is_none_or(|size| header.len().saturating_mul(size as u64) > available as u64) {
            return Err(origin.fault("its header claims more text than follows; is it truncated?"));
        }
        return NpyFile::with_header(header, data).into_vec().map(Loaded::Texts).map_err(|error| origin.fault(error));
    }
    let mut shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
    let mut strides = packed_strides(&shape, kind.size());
    if header.order() == Order::Fortran {
        shape.reverse();
        strides = packed_strides(&shape, kind.size());
        shape.reverse();
        strides.reverse();
    }
    let is_foreign = |order| ![Endianness::Irrelevant, Endianness::of_machine()].contains(&order);
    let swap_bytes = matches!(header.dtype(), DType::Plain(plain) if is_foreign(plain.endianness()));
    Tensor { storage: bytes.clone(), kind, swap_bytes, offset: range.end - available, shape, strides }
        .checked(available, origin)
}

pub(super) fn encode<T: npyz::AutoSerialize + bytemuck::Pod>(
    shape: &[usize],
    values: &[T],
    file: &mut dyn std::io::Write,
) -> std::io::Result<()> {
    use npyz::WriterBuilder;
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    let header = npyz::WriteOptions::new_header_only().dtype(T::default_dtype()).shape(&shape);
    header.writer(file).write_header_only()?.write_all(bytemuck::cast_slice(values))
}
