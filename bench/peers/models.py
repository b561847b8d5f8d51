"""The models of bench/workloads.c, each written once for PyTorch and JAX."""

from model import Array, Model, Workload

HEADS, LAYERS = 4, 2


def project(m: Model, x: Array, out: int) -> Array:
    return m.ops.linear(x, m.param(out, x.shape[-1]))


def dense(m: Model, x: Array, out: int) -> Array:
    return m.ops.linear(x, m.param(out, x.shape[-1]), m.param(out))


def layer_norm(m: Model, x: Array) -> Array:
    return m.ops.layer_norm(x, m.param(x.shape[-1]), m.param(x.shape[-1]))


def rms_norm(m: Model, x: Array) -> Array:
    return m.ops.rms_norm(x, m.param(x.shape[-1], around=1))


def batch_norm(m: Model, x: Array) -> Array:
    return m.ops.batch_norm(x, m.param(x.shape[1], around=1), m.param(x.shape[1]))


def conv(m: Model, x: Array, out: int, size: int, stride: int = 1, groups: int = 1) -> Array:
    return m.ops.conv2d(x, m.param(out, x.shape[1] // groups, size, size), None, stride, (size // 2,) * 2, groups)


def conv1d(m: Model, x: Array, out: int, size: int = 1, dilation: int = 1) -> Array:
    return m.ops.conv1d(x, m.param(out, x.shape[1], size), dilation)


def class_loss(m: Model, logits: Array) -> Array:
    classes = logits.shape[-1]
    logits = logits.reshape(-1, classes) if logits.ndim > 2 else logits
    return m.ops.cross_entropy(logits, m.input(len(logits), classes=classes))


def squared_loss(m: Model, y: Array) -> Array:
    return m.ops.mse(y, m.input(*y.shape))


def tiny(m: Model) -> Array:
    h = m.input(m.many(32), 2)
    for _ in range(2):
        h = m.ops.tanh(dense(m, h, m.wide(16)))
    return squared_loss(m, dense(m, h, 1))


def mlp(m: Model) -> Array:
    x = m.input(m.many(64), m.fixed(784))
    return class_loss(m, dense(m, m.ops.relu(dense(m, x, m.wide(128))), 10))


def anomaly(m: Model) -> Array:
    h = x = m.input(m.many(128), m.fixed(640))
    for layer in range(9):
        h = m.ops.relu(batch_norm(m, project(m, h, m.fixed(8) if layer == 4 else m.wide(128))))
    return m.ops.mse(dense(m, h, x.shape[-1]), x)


def pinn(m: Model) -> Array:
    def u(h: Array) -> Array:
        for _ in range(3):
            h = m.ops.tanh(dense(m, h, m.wide(32)))
        return project(m, h, 1)

    return squared_loss(m, m.ops.slope(m.ops.slope(u))(m.input(m.many(512), 1, variable=True)))


def cnn(m: Model) -> Array:
    h = m.input(m.many(64), 1, m.fixed(28), m.fixed(28))
    for channels in (m.wide(16), m.wide(32)):
        h = m.ops.conv2d(h, m.param(channels, h.shape[1], 3, 3), m.param(channels), 1, (1, 1), 1)
        h = m.ops.max_pool(m.ops.relu(h))
    return class_loss(m, dense(m, h.reshape(len(h), -1), 10))


def dscnn(m: Model) -> Array:
    c, h = m.wide(64), m.input(m.many(32), 1, m.fixed(49), m.fixed(10))
    h = m.ops.relu(batch_norm(m, m.ops.conv2d(h, m.param(c, 1, 10, 4), None, 2, (5, 1), 1)))
    for _ in range(4):
        h = m.ops.relu(batch_norm(m, conv(m, h, c, 3, groups=c)))
        h = m.ops.relu(batch_norm(m, conv(m, h, c, 1)))
    return class_loss(m, dense(m, h.mean((2, 3)), 12))


def resnet(m: Model) -> Array:
    c, h = m.wide(16), m.input(m.many(32), 3, m.fixed(32), m.fixed(32))
    h = m.ops.relu(batch_norm(m, conv(m, h, c, 3)))
    for stage in range(3):
        block = m.ops.relu(batch_norm(m, conv(m, h, c << stage, 3, 2 if stage else 1)))
        block = batch_norm(m, conv(m, block, c << stage, 3))
        h = m.ops.relu(block + (conv(m, h, c << stage, 1, 2) if stage else h))
    return class_loss(m, dense(m, h.mean((2, 3)), 10))


def wavenet(m: Model) -> Array:
    c = m.wide(8)
    h = conv1d(m, m.input(m.many(4), 1, m.fixed(4096)), c)
    for dilation in (1, 2, 4, 8, 16, 32):
        z = conv1d(m, h, 2 * c, 3, dilation)
        h = h + conv1d(m, m.ops.tanh(z[:, :c]) * m.ops.sigmoid(z[:, c:]), c)
    return squared_loss(m, conv1d(m, h, 1))


def lstm(m: Model) -> Array:
    tokens, width, hidden = m.fixed(96), m.wide(32), m.wide(64)
    x = m.ops.embedding(m.input(m.fixed(64), m.many(16), classes=tokens), m.param(tokens, width))
    h = m.ops.lstm(x, m.param(4 * hidden, width), m.param(4 * hidden, hidden), m.param(4 * hidden))
    return class_loss(m, dense(m, h, tokens))


def gpt(m: Model) -> Array:
    batch, time, tokens, width = m.many(16), m.fixed(64), m.fixed(96), HEADS * m.wide(16)
    h = m.ops.embedding(m.input(batch, time, classes=tokens), m.param(tokens, width)) + m.param(time, width)
    for _ in range(LAYERS):
        parts = project(m, layer_norm(m, h), 3 * width).reshape(batch, time, 3, HEADS, -1)
        h = h + project(m, m.ops.attention(*(parts[:, :, i] for i in range(3))).reshape(h.shape), width)
        h = h + project(m, m.ops.gelu(project(m, layer_norm(m, h), 4 * width)), width)
    return class_loss(m, project(m, h, tokens))


def llama(m: Model) -> Array:
    batch, time, tokens, half = m.many(4), m.fixed(128), m.fixed(512), m.wide(16)
    width = 2 * half * HEADS
    table, cos, sin = m.param(tokens, width), m.input(time, 1, half), m.input(time, 1, half)
    h = m.ops.embedding(m.input(batch, time, classes=tokens), table)

    def rotate(x: Array) -> Array:
        a, b = x[..., :half], x[..., half:]
        return m.ops.concat([a * cos - b * sin, a * sin + b * cos], 3)

    for _ in range(LAYERS):
        x = rms_norm(m, h)
        q, k, v = (project(m, x, width).reshape(batch, time, HEADS, -1) for _ in range(3))
        h = h + project(m, m.ops.attention(rotate(q), rotate(k), v).reshape(h.shape), width)
        x = rms_norm(m, h)
        h = h + project(m, m.ops.silu(project(m, x, width * 11 // 4)) * project(m, x, width * 11 // 4), width)
    return class_loss(m, m.ops.linear(rms_norm(m, h), table))


def chain(m: Model) -> Array:
    x = m.param(m.wide(1 << 20) * m.by.batch, around=1.5, size=1)
    residual = m.ops.log10(x) * m.ops.reciprocal(x) + m.ops.log1p(x) * m.ops.sinh(x) - 1
    return (residual * residual).sum()


def mixture(m: Model) -> Array:
    k, d = m.fixed(16), m.wide(10)
    x, log_scale = m.input(m.many(2000), 1, d), m.param(k, d)
    z = (x - m.param(k, d)) * m.ops.exp(log_scale)
    log_density = (z * z).sum(2) * -0.5 + log_scale.sum(1) + m.ops.log_softmax(m.param(k), 0)
    return -m.ops.logsumexp(log_density, 1).mean()


def factor(m: Model) -> Array:
    rows, batch, width = m.fixed(100_000), m.many(256), m.wide(32)
    users, items = (m.ops.sparse_embedding(m.input(batch, classes=rows), m.param(rows, width)) for _ in range(2))
    return squared_loss(m, (users * items).sum(1))


def spring(m: Model) -> Array:
    bodies = m.wide(8)
    stiffness, drag = m.param(bodies, around=1), m.param(bodies)

    def advance(x: Array, v: Array) -> tuple[Array, Array]:
        v = v - (stiffness * m.ops.sin(x) + drag * v) * 0.01
        return x + v * 0.01, v

    return squared_loss(m, m.ops.repeat(advance, m.many(200), m.input(bodies), m.input(bodies))[0])


# torch.compile has no rule for the fused LSTM, second derivatives or sparse gradients, and would unroll spring's loop.
WORKLOADS = {
    "tiny": Workload(tiny, sgd=True),
    "mlp": Workload(mlp),
    "cnn": Workload(cnn, images=True),
    "lstm": Workload(lstm, compiles=False),
    "gpt": Workload(gpt),
    "chain": Workload(chain, sgd=True),
    "dscnn": Workload(dscnn, images=True),
    "resnet": Workload(resnet, images=True),
    "anomaly": Workload(anomaly),
    "llama": Workload(llama),
    "wavenet": Workload(wavenet),
    "pinn": Workload(pinn, compiles=False),
    "mixture": Workload(mixture),
    "factor": Workload(factor, sgd=True, compiles=False),
    "spring": Workload(spring, sgd=True, compiles=False),
}
