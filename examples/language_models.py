"""Two models that invent words letter by letter, a bigram table and an MLP, with gradients checked by hand."""

import minigrad as torch
import minigrad.nn.functional as F

WORDS = """
    alder almond apple apricot ash aspen banana beech birch cedar cherry chestnut cypress elder elm fig fir hawthorn
    hazel hemlock hickory holly juniper larch laurel lemon lime linden magnolia mango maple mulberry myrtle oak olive
    orange palm papaya peach pear pecan pine plum poplar quince redwood rowan spruce sycamore tamarind walnut willow
"""
LETTERS = "." + "".join(sorted(set("".join(WORDS.split()))))


def dataset(context):
    """Each letter, and the `context` letters before it. A dot marks both ends of a word."""
    before, after = [], []
    for word in WORDS.split():
        codes = [0] * context + [LETTERS.index(letter) for letter in word + "."]
        before += [codes[at : at + context] for at in range(len(word) + 1)]
        after += codes[context:]
    return torch.tensor(before), torch.tensor(after)


def bigram(steps):
    X, Y = dataset(1)
    one_hot = F.one_hot(X.squeeze(1), num_classes=len(LETTERS)).float()
    W = torch.randn((len(LETTERS), len(LETTERS)), requires_grad=True)
    for _ in range(steps):
        counts = (one_hot @ W).exp()
        probs = counts / counts.sum(1, keepdims=True)
        loss = -probs[torch.arange(len(Y)), Y].log().mean()
        W.grad = None
        loss.backward()
        assert torch.allclose(W.grad, one_hot.T @ (probs - F.one_hot(Y, len(LETTERS))) / len(Y), atol=1e-6)
        W.data += -20 * W.grad
    return loss.item()


def train(steps=300, context=3, width=8, hidden=64):
    print(f"bigram loss: {bigram(steps):.3f}")
    X, Y = dataset(context)
    C = torch.randn(len(LETTERS), width)
    W1, b1 = torch.randn(context * width, hidden) / (context * width) ** 0.5, torch.zeros(hidden)
    W2, b2 = torch.randn(hidden, len(LETTERS)) * 0.01, torch.zeros(len(LETTERS))
    parameters = [C, W1, b1, W2, b2]
    for parameter in parameters:
        parameter.requires_grad = True

    def forward(contexts):
        embedded = C[contexts].view(-1, context * width)
        h = torch.tanh(embedded @ W1 + b1)
        return embedded, h, h @ W2 + b2

    losses = []
    for _ in range(steps):
        batch = torch.randint(0, len(X), (64,))
        embedded, h, logits = forward(X[batch])
        loss = F.cross_entropy(logits, Y[batch])
        for parameter in parameters:
            parameter.grad = None
        loss.backward()

        with torch.no_grad():  # the same gradients by hand
            dlogits = F.softmax(logits, 1)
            dlogits[range(len(batch)), Y[batch]] -= 1
            dlogits /= len(batch)
            dz = (dlogits @ W2.T) * (1 - h**2)
            dC = torch.zeros_like(C).index_add_(0, X[batch].view(-1), (dz @ W1.T).view(-1, width))
            for parameter, by_hand in zip(parameters, [dC, embedded.T @ dz, dz.sum(0), h.T @ dlogits, dlogits.sum(0)]):
                assert torch.allclose(parameter.grad, by_hand, atol=1e-6)
                parameter -= 0.5 * parameter.grad
        losses.append(loss.item())

    for _ in range(5):
        codes = [0] * context
        while len(codes) == context or codes[-1] != 0:
            logits = forward(torch.tensor([codes[-context:]]))[2]
            codes.append(torch.multinomial(F.softmax(logits, dim=1), num_samples=1).item())
        print("".join(LETTERS[code] for code in codes).strip("."))
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
