"""A GPT-2 model from Hugging Face, with its attention, norms and MLP as TileLang kernels.

Usage: python examples/gpt2.py [PROMPT] [--model NAME] [--tokens N]

It runs on the GPU if there is one, and otherwise on the CPU. Needs `torch`, and `transformers` 5.27 or later.
"""

import argparse
import time

import torch

import tilelang
import tilelang.language as T

LOG2_E = 1.4426950408889634
F32 = T.float32


# The number of tokens is a `T.dynamic`, so no kernel is compiled again as the text grows.
@tilelang.jit
def layer_norm(X, Scale, Shift, epsilon):
    tokens, width = T.dynamic("tokens"), T.const("width")
    X: T.Tensor((tokens, width), F32)
    Scale: T.Tensor((width,), F32)
    Shift: T.Tensor((width,), F32)
    Y = T.empty((tokens, width), F32)
    with T.Kernel(tokens, threads=128) as token:
        row = T.alloc_fragment((width,), F32)
        squares = T.alloc_fragment((width,), F32)
        total = T.alloc_fragment((1,), F32)
        spread = T.alloc_fragment((1,), F32)
        T.copy(X[token, :], row)
        T.reduce_sum(row, total, dim=0)
        for j in T.Parallel(width):
            row[j] -= total[0] / width
            squares[j] = row[j] * row[j]
        T.reduce_sum(squares, spread, dim=0)
        for j in T.Parallel(width):
            Y[token, j] = row[j] * T.rsqrt(spread[0] / width + epsilon) * Scale[j] + Shift[j]
    return Y


def finish(x, bias, residual, ending):
    """What follows a product, for one element."""
    if ending == "gelu":
        x = x + bias
        return x / (1 + T.exp(-1.5957691216057308 * (x + 0.044715 * x * x * x)))  # The form with tanh.
    return {"nothing": x, "bias": x + bias, "residual": x + bias + residual}[ending]


@tilelang.jit
def linear(X, Weight, Bias, Residual, ending, block_M=128, block_N=128, block_K=32):
    tokens = T.dynamic("tokens")
    N, K = T.const("N, K")
    X: T.Tensor((tokens, K), F32)
    Weight: T.Tensor((N, K), F32)
    Bias: T.Tensor((N,), F32)
    Residual: T.Tensor((tokens, N), F32)
    Y = T.empty((tokens, N), F32)
    with T.Kernel(T.ceildiv(tokens, block_M), T.ceildiv(N, block_N), threads=128) as (bm, bn):
        x = T.alloc_shared((block_M, block_K), F32)
        weight = T.alloc_shared((block_N, block_K), F32)
        y = T.alloc_fragment((block_M, block_N), F32)
        T.clear(y)
        for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=2):
            T.copy(X[bm * block_M, k * block_K], x)
            T.copy(Weight[bn * block_N, k * block_K], weight)
            T.gemm(x, weight, y, transpose_B=True)
        for i, j in T.Parallel(block_M, block_N):
            m, n = bm * block_M + i, bn * block_N + j
            Y[m, n] = finish(y[i, j], Bias[n], Residual[m, n], ending)
    return Y


@tilelang.jit
def linear_of_one(X, Weight, Bias, Residual, ending, block_N=8, block_K=128):
    """The same for one token, where the time goes to reading the weights."""
    N, K = T.const("N, K")
    X: T.Tensor((1, K), F32)
    Weight: T.Tensor((N, K), F32)
    Bias: T.Tensor((N,), F32)
    Residual: T.Tensor((1, N), F32)
    Y = T.empty((1, N), F32)
    with T.Kernel(T.ceildiv(N, block_N), threads=128) as bn:
        sums = T.alloc_fragment((block_N, block_K), F32)
        y = T.alloc_fragment((block_N,), F32)
        T.clear(sums)
        for k in T.serial(T.ceildiv(K, block_K)):
            for i, j in T.Parallel(block_N, block_K):
                sums[i, j] += Weight[bn * block_N + i, k * block_K + j] * X[0, k * block_K + j]
        T.reduce_sum(sums, y, dim=1)
        for i in T.Parallel(block_N):
            n = bn * block_N + i
            Y[0, n] = finish(y[i], Bias[n], Residual[0, n], ending)
    return Y


@tilelang.jit
def attention(QKV, Past, start: T.int32, block_M=64, block_N=64):
    """The queries are those of the tokens from `start` on. `Past` has the keys and values up to their end."""
    tokens, room = T.dynamic("tokens"), T.dynamic("room")
    heads, dim = T.const("heads, dim")
    QKV: T.Tensor((tokens, 3, heads, dim), F32)
    Past: T.Tensor((2, heads, room, dim), F32)
    Y = T.empty((tokens, heads, dim), F32)
    scale = dim**-0.5 * LOG2_E
    with T.Kernel(T.ceildiv(tokens, block_M), heads, threads=128) as (bm, head):
        queries = T.alloc_shared((block_M, dim), F32)
        keys = T.alloc_shared((block_N, dim), F32)
        values = T.alloc_shared((block_N, dim), F32)
        scores = T.alloc_fragment((block_M, block_N), F32)
        result = T.alloc_fragment((block_M, dim), F32)
        peak = T.alloc_fragment((block_M,), F32)
        fade = T.alloc_fragment((block_M,), F32)
        tile_sum = T.alloc_fragment((block_M,), F32)
        total = T.alloc_fragment((block_M,), F32)

        first = bm * block_M
        T.copy(QKV[first : first + block_M, 0, head, :], queries)
        T.clear(result)
        T.clear(total)
        T.fill(peak, -T.infinity(F32))
        for k in T.Pipelined(T.ceildiv(start + first + block_M, block_N), num_stages=2):
            T.copy(Past[0, head, k * block_N, 0], keys)
            for i, j in T.Parallel(block_M, block_N):
                scores[i, j] = T.if_then_else(k * block_N + j <= start + first + i, 0, -T.infinity(F32))
            T.gemm(queries, keys, scores, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)

            # What has been summed so far fades as the largest score grows.
            T.copy(peak, fade)
            T.reduce_max(scores, peak, dim=1, clear=False)
            for i in T.Parallel(block_M):
                fade[i] = T.exp2((fade[i] - peak[i]) * scale)
            for i, j in T.Parallel(block_M, block_N):
                scores[i, j] = T.exp2((scores[i, j] - peak[i]) * scale)
            T.reduce_sum(scores, tile_sum, dim=1)
            for i in T.Parallel(block_M):
                total[i] = total[i] * fade[i] + tile_sum[i]
            for i, j in T.Parallel(block_M, dim):
                result[i, j] *= fade[i]

            T.copy(Past[1, head, k * block_N, 0], values)
            T.gemm(scores, values, result, policy=T.GemmWarpPolicy.FullRow)
        for i, j in T.Parallel(block_M, dim):
            Y[first + i, head, j] = result[i, j] / total[i]
    return Y


@tilelang.jit
def attention_of_one(QKV, Past, start: T.int32, block_N=64):
    room = T.dynamic("room")
    heads, dim = T.const("heads, dim")
    QKV: T.Tensor((1, 3, heads, dim), F32)
    Past: T.Tensor((2, heads, room, dim), F32)
    Y = T.empty((1, heads, dim), F32)
    scale = dim**-0.5 * LOG2_E
    with T.Kernel(heads, threads=128) as head:
        products = T.alloc_fragment((block_N, dim), F32)
        sums = T.alloc_fragment((block_N, dim), F32)
        scores = T.alloc_fragment((block_N,), F32)
        totals = T.alloc_fragment((block_N,), F32)
        result = T.alloc_fragment((dim,), F32)
        peak = T.alloc_fragment((1,), F32)
        old_peak = T.alloc_fragment((1,), F32)
        total = T.alloc_fragment((1,), F32)

        T.clear(sums)
        T.clear(totals)
        T.fill(peak, -T.infinity(F32))
        for k in T.serial(T.ceildiv(start + 1, block_N)):
            for i, j in T.Parallel(block_N, dim):
                products[i, j] = Past[0, head, k * block_N + i, j] * QKV[0, 0, head, j]
            T.reduce_sum(products, scores, dim=1)
            for i in T.Parallel(block_N):
                scores[i] = T.if_then_else(k * block_N + i <= start, scores[i] * scale, -T.infinity(F32))
            T.copy(peak, old_peak)
            T.reduce_max(scores, peak, dim=0, clear=False)
            fade = T.exp2(old_peak[0] - peak[0])
            for i in T.Parallel(block_N):
                scores[i] = T.exp2(scores[i] - peak[0])
                totals[i] = totals[i] * fade + scores[i]
            for i, j in T.Parallel(block_N, dim):
                sums[i, j] = sums[i, j] * fade + scores[i] * Past[1, head, k * block_N + i, j]
        T.reduce_sum(sums, result, dim=0)
        T.reduce_sum(totals, total, dim=0)
        for j in T.Parallel(dim):
            Y[0, head, j] = result[j] / total[0]
    return Y


class Tiled:
    """Runs the weights of a `GPT2LMHeadModel` on one text."""

    def __init__(self, model):
        self.config = config = model.config
        is_plain = config.model_type == "gpt2" and config.activation_function == "gelu_new"
        if not is_plain or not config.scale_attn_weights or config.scale_attn_by_inverse_layer_idx:
            raise ValueError(f"{config.name_or_path} is not a model of GPT-2's own kind")
        # Copies, since weights that are mapped from a file may start at any byte.
        self.weights = {name: each.detach().clone() for name, each in model.transformer.named_parameters()}
        for name, each in self.weights.items():
            if name.startswith("h.") and each.dim() == 2:
                self.weights[name] = each.T.contiguous()  # A row for each output, as `lm_head` has.
        self.vocabulary = model.lm_head.weight.detach().clone()
        shape = (config.n_layer, 2, config.n_head, config.n_positions, config.n_embd // config.n_head)
        self.past = self.vocabulary.new_zeros(shape)
        self.length = 0

    def reset(self):
        self.length = 0

    def _layer(self, name):
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _norm(self, x, name):
        return layer_norm(x, *self._layer(name), self.config.layer_norm_epsilon)

    def _linear(self, x, name, ending, residual=None):
        return (linear_of_one if len(x) == 1 else linear)(x, *self._layer(name), residual, ending)

    def __call__(self, tokens):
        """Reads more of the text, and gives the logits of the token after it."""
        start, end = self.length, self.length + len(tokens)
        if not start < end <= self.config.n_positions:
            raise ValueError(f"the text must have from 1 to {self.config.n_positions} tokens, not {end}")
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][start:end]
        for number, past in enumerate(self.past):
            block = f"h.{number}"
            qkv = self._linear(self._norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn", "bias")
            qkv = qkv.view(len(x), 3, self.config.n_head, -1)
            past[:, :, start:end] = qkv[:, 1:].permute(1, 2, 0, 3)
            mixed = (attention_of_one if len(x) == 1 else attention)(qkv, past, start)
            x = self._linear(mixed.view_as(x), f"{block}.attn.c_proj", "residual", x)
            hidden = self._linear(self._norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc", "gelu")
            x = self._linear(hidden, f"{block}.mlp.c_proj", "residual", x)
        self.length = end
        return linear_of_one(self._norm(x[-1:], "ln_f"), self.vocabulary, None, None, "nothing")[0]


class Plain:
    """The model as `transformers` runs it, with the same interface."""

    def __init__(self, model):
        self.model = model
        self.past = None

    def reset(self):
        self.past = None

    @torch.inference_mode()
    def __call__(self, tokens):
        output = self.model(tokens[None], cache=self.past, use_cache=True, logits_to_keep=1)
        self.past = output.cache
        return output.logits[0, -1]


def generate(runner, prompt, count):
    """The likeliest token `count` times over, and the seconds that each took. The first reads the prompt."""
    runner.reset()
    chosen, seconds, unread = [], [], prompt
    for _ in range(count):
        started = time.perf_counter()
        unread = runner(unread).argmax(0, keepdim=True)
        chosen.append(int(unread))  # Waits for the GPU.
        seconds.append(time.perf_counter() - started)
    return chosen, seconds


def load(name):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return model.to("cuda" if torch.cuda.is_available() else "cpu"), AutoTokenizer.from_pretrained(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The most surprising thing about compilers is that")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add")
    options = parser.parse_args()

    model, tokenizer = load(options.model)
    prompt = torch.tensor(tokenizer.encode(options.prompt) or [tokenizer.bos_token_id], device=model.device)
    if not 2 <= options.tokens <= (room := model.config.n_positions + 1 - len(prompt)):
        parser.error(f"--tokens must be at least 2, and this prompt leaves room for {max(room, 0)}")
    texts = {}
    for name, runner in (("Tilewright", Tiled(model)), ("PyTorch", Plain(model))):
        generate(runner, prompt, 2)  # Compiles the kernels.
        texts[name], (prefill, *steps) = generate(runner, prompt, options.tokens)
        speeds = f"{len(prompt) / prefill:.0f} in the prompt, {len(steps) / sum(steps):.1f} after it"
        print(f"{name} on {model.device}, tokens per second: {speeds}")
    print(f"\n{options.prompt}{tokenizer.decode(texts['Tilewright'])}\n")
    print("The tokens are PyTorch's." if texts["Tilewright"] == texts["PyTorch"] else "PyTorch chose others.")


if __name__ == "__main__":
    main()
