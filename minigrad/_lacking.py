"""The names that PyTorch's Tensor has and minigrad's lacks, so that using one gets an explanation.

A `__getattr__` on Tensor would need no list, but it would slow down every attribute of every tensor.
"""

from __future__ import annotations

from typing import Any, NoReturn

from .core.missing import missing

_NAMES = """
H absolute addbmm addmv addr adjoint aminmax angle apply arccos arccosh arcsin arcsinh arctan arctan2 arctanh
argwhere as_strided as_strided_scatter as_subclass baddbmm bfloat16 bitwise_left_shift bitwise_right_shift
cauchy ccol_indices cdouble cfloat chalf char cholesky cholesky_inverse cholesky_solve coalesce col_indices conj
conj_physical const_data_ptr copysign corrcoef cov cross crow_indices cummax cummin deg2rad dense_dim dequantize
diagflat diagonal_scatter digamma dim_order divide dsplit eig erfc exp2 exponential fix fliplr flipud float_power
fmax fmin frac frexp gcd geometric geqrf ger get_device grad_dtype greater greater_equal half hardshrink hash_tensor
heaviside histc hsplit hypot i0 igamma igammac imag index index_copy index_reduce indices inner int_repr ipu
is_coalesced is_complex is_conj is_distributed is_inference is_ipu is_maia is_meta is_mkldnn is_mps is_mtia is_neg
is_nested is_nonzero is_pinned is_quantized is_same_size is_set_to is_shared is_signed is_sparse is_sparse_csr is_vulkan
is_xla is_xpu isneginf isposinf isreal istft kron kthvalue layout lcm ldexp less less_equal lgamma log_normal logaddexp2
logcumsumexp logdet logit lstsq lu lu_solve mH map map2 masked_scatter matrix_exp matrix_power mode module_load msort
mtia multiply mvlgamma name nanmean nanmedian nanquantile nansum narrow_copy negative new_empty_strided nextafter
nonzero_static not_equal orgqr ormqr output_nr pin_memory pinverse polygamma positive prelu put q_per_channel_axis
q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qr qscheme quantile rad2deg real record_stream
register_post_accumulate_grad_hook reinforce renorm resize resize_as resize_as_sparse resolve_conj resolve_neg rot90
row_indices scatter_reduce select_scatter set sgn share_memory short signbit sinc slice_inverse slice_scatter slogdet
smm solve sparse_dim sparse_mask sparse_resize sparse_resize_and_clear split_with_sizes sspaddmm stft storage_type
subtract sum_to_size svd swapaxes swapdims symeig take tensor_split to_dense to_mkldnn to_padded_tensor to_sparse
to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr triangular_solve true_divide unique_consecutive
unsafe_chunk unsafe_split unsafe_split_with_sizes values vdot volatile vsplit xlogy xpu
"""


class _Absent:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tensor: Any, owner: Any = None) -> NoReturn:
        raise missing("Tensor", self.name)


class Lacking:
    """Tensor's base class, which holds nothing but those names and their in-place forms."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name in vars(self) or hasattr(type(self), name)]


for _name in _NAMES.split():
    setattr(Lacking, _name, _Absent(_name))
    setattr(Lacking, _name + "_", _Absent(_name + "_"))
