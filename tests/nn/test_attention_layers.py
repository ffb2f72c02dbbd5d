import numpy as np
import pytest
from layer_checks import exact_masks, trained, variable
from oracle import agree, both_raise, check_op, normal

PADDING = [[False, False, False, True], [False, False, True, True]]


def attend(torch, *args, **kwargs):
    return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def test_dot_product_attention():
    visible = normal(3, 5) > -0.5
    visible[1] = False

    def case(torch, q, k, v, bias, visible):
        return (
            attend(torch, q, k, v, visible),
            attend(torch, q, k, v, bias, scale=0.3),
            attend(torch, q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True),
            attend(torch, q, k[0, 0], v[0, 0]),
        )

    arrays = normal(2, 4, 3, 2), normal(2, 4, 5, 2, seed=1), normal(2, 4, 5, 3, seed=2), normal(4, 1, 5, seed=3)
    check_op(case, *arrays, visible)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_attention_keeps_the_dtype_and_memory_order_of_the_query(dtype):
    def case(torch):
        x = variable(torch, 2, 3, 12)
        q, k, v = (part.view(2, 3, 2, 2).transpose(1, 2) for part in x.to(getattr(torch, dtype)).chunk(3, -1))
        merged = attend(torch, q, k, v, is_causal=True).transpose(1, 2).view(2, 3, 4)
        return merged, torch.autograd.grad(merged.sum(), x)[0].to(merged.dtype)

    agree(case)


@exact_masks()
def test_attention_dropout_and_second_derivatives():
    def case(torch):
        q = variable(torch, 2, 3, 4)
        (slope,) = torch.autograd.grad(attend(torch, q, q, q, dropout_p=0.3).sum(), q, create_graph=True)
        return slope, torch.autograd.grad((slope * slope).sum(), q), attend(torch, q, q, q, dropout_p=1.0)

    agree(case)


def self_attention(torch, layer, x):
    future = torch.tensor(~np.tri(4, dtype=bool))
    masked = layer(x, x, x, torch.tensor(PADDING), attn_mask=future, average_attn_weights=False)
    return masked, layer(x, x, x, attn_mask=future, is_causal=True, need_weights=False)[0]


def cross_attention(torch, layer, x):
    key, value = variable(torch, 4, 2, 3, seed=1), variable(torch, 4, 2, 5, seed=2)
    return layer(x, key, value, torch.tensor(normal(2, 4)), attn_mask=torch.tensor(normal(4, 3, 4)))


def unbatched_attention(torch, layer, x):
    memory = variable(torch, 4, 4, seed=1)
    return layer(x, memory, memory, torch.tensor(PADDING[0]))


def static_attention(torch, layer, x):
    weights = (layer.in_proj_weight, layer.in_proj_bias, None, None, False, 0.0, *layer.out_proj.parameters())
    statics = {"static_k": variable(torch, 4, 5, 2, seed=1), "static_v": variable(torch, 4, 5, 2, seed=2)}
    return torch.nn.functional.multi_head_attention_forward(x, x, x, 4, 2, *weights, **statics)


@pytest.mark.parametrize(
    ("run", "options", "shape"),
    [
        (self_attention, {"batch_first": True, "dropout": 0.25}, (2, 4, 4)),
        (cross_attention, {"kdim": 3, "vdim": 5, "add_bias_kv": True, "add_zero_attn": True}, (3, 2, 4)),
        (unbatched_attention, {"bias": False, "batch_first": True}, (3, 4)),
        (static_attention, {}, (3, 2, 4)),
    ],
)
@exact_masks()
def test_multihead_attention(run, options, shape):
    def case(torch):
        layer, x = torch.nn.MultiheadAttention(4, 2, **options), variable(torch, *shape)
        if layer.in_proj_bias is not None:
            torch.nn.init.normal_(layer.in_proj_bias)
        return repr(layer), layer.state_dict(), trained(torch, layer, run(torch, layer, x), x)

    agree(case)


@pytest.mark.parametrize("options", [{"batch_first": True}, {"norm_first": True, "activation": "gelu", "bias": False}])
@exact_masks()
def test_transformer(options):
    def case(torch):
        model = torch.nn.Transformer(4, 2, 2, 1, 8, 0.1, **options)
        src, tgt = variable(torch, 2, 4, 4), variable(torch, 2, 3, 4, seed=1)
        inputs = (src, tgt) if model.batch_first else (src.transpose(0, 1), tgt.transpose(0, 1))
        padding, future = torch.tensor(PADDING), model.generate_square_subsequent_mask(3)
        output = model(*inputs, tgt_mask=future, src_key_padding_mask=padding, memory_key_padding_mask=padding)
        return repr(model), future, model.state_dict(), trained(torch, model, output, src, tgt)

    agree(case, tol=1e-4)


def test_inference_gives_zeros_at_trailing_padding_only():
    def case(torch):
        nn, x = torch.nn, torch.tensor(normal(2, 4, 4))
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
        trailing, leading = torch.tensor(PADDING), torch.tensor([row[::-1] for row in PADDING])
        with torch.no_grad():
            results = [encoder(x, src_key_padding_mask=padding) for padding in (trailing, leading)]
            results.append(encoder.layers[0].self_attn(x, x, x)[0].view(-1))
        return results, encoder(x, src_key_padding_mask=trailing)

    agree(case)


def test_a_custom_layer_gets_float_masks_and_the_causal_hint():
    def case(torch):
        seen = []

        class Layer(torch.nn.TransformerEncoderLayer):
            def forward(self, src, src_mask=None, src_key_padding_mask=None, is_causal=False):
                seen.append((src_mask, src_key_padding_mask, is_causal))
                return src

        encoder = torch.nn.TransformerEncoder(Layer(4, 2, 8), 1)
        for mask in (~np.tri(4, dtype=bool), np.eye(4, dtype=bool)):
            encoder(torch.zeros(4, 2, 4), torch.tensor(mask), torch.tensor(PADDING))
        return seen

    agree(case)


def with_layer(torch, query=(2, 1, 4), key=(2, 1, 4), value=(2, 1, 4), **options):
    return torch.nn.MultiheadAttention(4, 2)(*map(torch.zeros, (query, key, value)), **options)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda t: attend(t, *[t.zeros(4)] * 3), "at least 2 dimensional"),
        (lambda t: attend(t, t.zeros(2, 4), t.zeros(2, 4), t.zeros(2, 4).double()), "to have the same dtype"),
        (lambda t: attend(t, *[t.zeros(2, 4)] * 3, t.zeros(2, 2).long()), "Expected attn_mask dtype to be bool"),
        (lambda t: attend(t, *[t.zeros(2, 4)] * 3, t.zeros(3, 2, 2)), "doesn't match the broadcast shape"),
        (lambda t: attend(t, *[t.zeros(2, 4)] * 3, t.zeros(2, 2), is_causal=True), "should not be set when is_causal"),
        (lambda t: attend(t, *[t.zeros(2, 4)] * 3, dropout_p=2), "between 0 and 1"),
        (lambda t: t.nn.MultiheadAttention(4, 3), "embed_dim must be divisible by num_heads"),
        (lambda t: with_layer(t, query=(2, 1, 3)), "was expecting embedding dimension of 4, but got 3"),
        (lambda t: with_layer(t, key=(2, 4)), "expected `key` and `value` to be 3-D"),
        (lambda t: with_layer(t, key=(3, 1, 4)), "does not match value shape"),
        (lambda t: with_layer(t, is_causal=True), "Need attn_mask"),
        (lambda t: with_layer(t, key_padding_mask=t.zeros(2, 1)), "key_padded_mask.shape[0] to be 1, but got 2"),
        (lambda t: with_layer(t, key_padding_mask=t.zeros(1, 2).long()), "only bool and floating types"),
        (lambda t: with_layer(t, attn_mask=t.zeros(2)), "expected `attn_mask` to be `None`, 2-D or 3-D"),
        (lambda t: with_layer(t, attn_mask=t.zeros(3, 3)), "The shape of the 2D attn_mask is"),
        (lambda t: t.nn.TransformerEncoderLayer(4, 2, activation="tanh"), "activation should be relu/gelu"),
        (lambda t: t.nn.Transformer(4, 2, 1, 1, 8)(t.zeros(2, 1, 4), t.zeros(2, 2, 4)), "batch number"),
    ],
)
def test_errors(case, phrase):
    both_raise(case, phrase)
