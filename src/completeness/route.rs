//! The cheapest route to the leading axes.

use crate::linalg::krylov::{TYPICAL_PRODUCT_COUNT, get_block_size};
use crate::linalg::spectrum::MAX_DIRECT_ORDER;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Route {
    WholeSpectrum,
    /// Krylov iteration with a pass over the samples for each product.
    IterateOnSamples,
    /// Krylov iteration after forming ZᵀZ, or ZZᵀ if that is smaller.
    IterateOnSquare,
}

/// Costs in multiplications. The small factors stand for work that runs far below a product's rate.
pub(crate) struct RouteCosts {
    /// One Krylov product through the samples, and one with the square matrix.
    pub sample_product: usize,
    square_product: usize,
    /// Forming the scatter or Gram matrix, and finding its whole spectrum.
    pub square_matrix: usize,
    spectrum: usize,
    block: usize,
    width: usize,
    order: usize,
    is_streamed: bool,
}

impl RouteCosts {
    /// `order` is that of the matrix whose eigenvalues are the spectrum.
    pub fn new(
        [row_count, width]: [usize; 2],
        order: usize,
        rank: usize,
        has_scatter: bool,
        is_streamed: bool,
    ) -> Self {
        let block = get_block_size(rank);
        Self {
            sample_product: (2 * width * block).saturating_mul(row_count),
            square_product: order * order * block,
            square_matrix: if has_scatter { 0 } else { (width * order / 2).saturating_mul(row_count) },
            spectrum: order.saturating_pow(3).saturating_add(2000 * order.pow(2)),
            block,
            width,
            order,
            is_streamed,
        }
    }

    /// Orthogonalising the blocks and solving the cores of a typical iteration.
    pub fn get_overhead(&self, route: Route) -> usize {
        let height = if route == Route::IterateOnSamples { self.width } else { self.order };
        (2500 * self.block + 300 * height) * self.block.pow(2)
    }

    pub fn select_route(&self) -> Route {
        let get_cost = |route: &Route| match route {
            Route::WholeSpectrum => self.square_matrix.saturating_add(self.spectrum),
            Route::IterateOnSquare => self.square_matrix.saturating_add(self.get_overhead(*route)),
            Route::IterateOnSamples if self.is_streamed && self.order == self.width => usize::MAX,
            Route::IterateOnSamples => {
                self.sample_product.saturating_mul(TYPICAL_PRODUCT_COUNT).saturating_add(self.get_overhead(*route))
            }
        };
        let routes = [Route::IterateOnSamples, Route::IterateOnSquare, Route::WholeSpectrum];
        routes
            .into_iter()
            .min_by_key(get_cost)
            .filter(|_| self.order > MAX_DIRECT_ORDER)
            .unwrap_or(Route::WholeSpectrum)
    }

    /// An iteration that converges slowly gives way to the whole spectrum once it has cost as much.
    pub fn get_max_product_count(&self, route: Route) -> usize {
        let (alternative, product) = match route {
            Route::IterateOnSamples => (self.square_matrix + self.spectrum, self.sample_product),
            _ => (self.spectrum, self.square_product),
        };
        alternative / (product + self.get_overhead(route)) + TYPICAL_PRODUCT_COUNT + 2
    }
}
