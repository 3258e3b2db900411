//! Parquet: columns of numbers, or of lists of them.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array as _, ArrayRef, ArrowPrimitiveType, RecordBatch};
use arrow_cast::display::array_value_to_string;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use rayon::prelude::*;

use super::bytes::Origin;
use super::table::{Column, Content, Table};
use crate::data::chunk_ranges;
use crate::{Array, Element, Float, Result};

/// Values decoded at a time.
const BATCH_VALUES: usize = 1 << 18;

pub(super) struct Parquet {
    path: PathBuf,
    origin: Origin,
    metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
    /// Whether float32 holds each column's values exactly.
    is_narrow: Vec<bool>,
}

/// A list column's values, and where each row starts in them.
fn flatten(column: &ArrayRef) -> Option<(&ArrayRef, Vec<usize>)> {
    let fixed = column
        .as_fixed_size_list_opt()
        .map(|list| (list.values(), (0..=list.len()).map(|row| row * list.value_length() as usize).collect()));
    fixed
        .or_else(|| {
            column
                .as_list_opt::<i32>()
                .map(|list| (list.values(), list.offsets().iter().map(|&at| at as usize).collect()))
        })
        .or_else(|| {
            column
                .as_list_opt::<i64>()
                .map(|list| (list.values(), list.offsets().iter().map(|&at| at as usize).collect()))
        })
}

impl Parquet {
    pub fn new(path: &Path, origin: &Origin) -> Result<Self> {
        let file = File::open(path).map_err(|error| origin.fault(error))?;
        let metadata = ArrowReaderMetadata::load(&file, Default::default())
            .map_err(|error| origin.fault(format!("not a whole Parquet file: {error}")))?;
        let mut table =
            Self { path: path.into(), origin: origin.clone(), metadata, columns: Vec::new(), is_narrow: Vec::new() };
        let fields = table.metadata.schema().fields().clone();
        for (index, field) in fields.iter().enumerate() {
            let mut first = arrow_array::new_empty_array(field.data_type());
            // Only a list's first row tells its length.
            if flatten(&first).is_some()
                && let Some(group) = table.groups().iter().position(|&rows| rows > 0)
            {
                table.read(group, 0..1, &[index], 1, |batch| {
                    first = batch.column(0).clone();
                    Ok(())
                })?;
            }
            let (values, starts) = flatten(&first).unwrap_or((&first, Vec::new()));
            let content = match starts[..] {
                _ if !values.data_type().is_numeric() && values.as_boolean_opt().is_none() => Content::Text,
                [start, end] => Content::Vector(end - start),
                _ => Content::Number,
            };
            table.is_narrow.push(values.data_type().is_floating() && values.data_type().primitive_width() <= Some(4));
            table.columns.push(Column { name: Some(field.name().clone()), content });
        }
        Ok(table)
    }

    fn groups(&self) -> Vec<usize> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize).collect()
    }

    /// Shows `visit` some rows of one row group, in batches.
    fn read(
        &self,
        group: usize,
        rows: Range<usize>,
        columns: &[usize],
        batch_rows: usize,
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let file = File::open(&self.path).map_err(|error| self.origin.fault(error))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let projection = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
        let builder = builder
            .with_projection(projection)
            .with_row_groups(vec![group])
            .with_offset(rows.start)
            .with_limit(rows.len());
        let mut missing = rows.len();
        for batch in builder.with_batch_size(batch_rows).build().map_err(|error| self.origin.fault(error))? {
            let batch = batch.map_err(|error| self.origin.fault(format!("row group {group}: {error}")))?;
            missing -= batch.num_rows();
            visit(batch)?;
        }
        if missing > 0 {
            Err(self.origin.fault(format!("row group {group} has fewer rows than it claims")))
        } else {
            Ok(())
        }
    }

    fn fill<T: ArrowPrimitiveType<Native: Float + From<f32>>>(
        &self,
        columns: &[usize],
        width: usize,
        target: &mut [u8],
    ) -> Result<()> {
        let (mut target, groups): (&mut [T::Native], _) = (bytemuck::cast_slice_mut(target), self.groups());
        let (mut tasks, mut first_row) = (Vec::new(), 0);
        for (group, &rows) in groups.iter().enumerate() {
            for share in
                chunk_ranges(0..rows, rows.div_ceil(rayon::current_num_threads().div_ceil(groups.len())).max(1024))
            {
                tasks.push((
                    group,
                    first_row + share.start,
                    target.split_off_mut(..share.len() * width).unwrap_or_default(),
                    share,
                ));
            }
            first_row += rows;
        }
        tasks.into_par_iter().try_for_each(|(group, mut row, mut target, share)| {
            self.read(group, share, columns, (BATCH_VALUES / width).max(256), |batch| {
                let target = target.split_off_mut(..batch.num_rows() * width).unwrap_or_default();
                self.copy_batch::<T>(&batch, columns, row, target)?;
                row += batch.num_rows();
                Ok(())
            })
        })
    }

    /// Nulls become NaN, which is reported with its row and column where it matters.
    fn copy_batch<T: ArrowPrimitiveType<Native: From<f32>>>(
        &self,
        batch: &RecordBatch,
        columns: &[usize],
        first_row: usize,
        target: &mut [T::Native],
    ) -> Result<()> {
        let mut parts = Vec::new();
        for (array, column) in batch.columns().iter().zip(columns.iter().map(|&column| &self.columns[column])) {
            let (values, starts) = flatten(array).unwrap_or((array, Vec::new()));
            if let Some(row) = starts
                .windows(2)
                .enumerate()
                .position(|(row, ends)| ends[1] - ends[0] != column.width() || array.is_null(row))
            {
                let cause = format!(
                    "row {} (counting from 0) does not have the {} numbers of the first",
                    first_row + row,
                    column.width()
                );
                return Err(self.origin.fault(cause));
            }
            let options = arrow_cast::CastOptions { safe: false, ..Default::default() };
            let values = arrow_cast::cast_with_options(values, &T::DATA_TYPE, &options)
                .map_err(|error| self.origin.fault(error))?;
            let mut values = values.as_primitive::<T>().clone();
            if values.null_count() > 0 {
                values = arrow_array::PrimitiveArray::from_iter_values(
                    values.iter().map(|value| value.unwrap_or(f32::NAN.into())),
                );
            }
            parts.push((
                values.values().slice(starts.first().copied().unwrap_or(0), batch.num_rows() * column.width()),
                column.width(),
            ));
        }
        for (row, mut target) in target.chunks_mut(parts.iter().map(|(_, width)| width).sum()).enumerate() {
            for (values, width) in &parts {
                match target.split_off_mut(..*width).unwrap_or_default() {
                    [single] => *single = values[row],
                    slots => slots.copy_from_slice(&values[row * width..][..*width]),
                }
            }
        }
        Ok(())
    }
}

impl Table for Parquet {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn rows(&self) -> usize {
        self.groups().iter().fold(0, |total, &rows| total.saturating_add(rows))
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn numbers(&self, columns: &[usize], _: bool) -> Result<Array<'static>> {
        let width = columns.iter().map(|&column| self.columns[column].width()).sum();
        if columns.iter().all(|&column| self.is_narrow[column]) {
            self.origin
                .matrix(Element::F32, [self.rows(), width], |target| self.fill::<Float32Type>(columns, width, target))
        } else {
            self.origin
                .matrix(Element::F64, [self.rows(), width], |target| self.fill::<Float64Type>(columns, width, target))
        }
    }

    fn texts(&self, column: usize) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for (group, rows) in self.groups().into_iter().enumerate() {
            self.read(group, 0..rows, &[column], 4096, |batch| {
                let batch: Result<Vec<_>, _> =
                    (0..batch.num_rows()).map(|row| array_value_to_string(batch.column(0), row)).collect();
                texts.extend(batch.map_err(|error| self.origin.fault(error))?);
                Ok(())
            })?;
        }
        Ok(texts)
    }
}
