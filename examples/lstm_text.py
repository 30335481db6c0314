"""An LSTM that learns a text letter by letter, and then continues it."""

import minigrad as torch
from minigrad import nn

TEXT = "the loss goes down as the weights go round, and the gradient flows back the way that the values came. " * 40
LETTERS = sorted(set(TEXT))


class Writer(nn.Module):
    def __init__(self, hidden=48):
        super().__init__()
        self.embed = nn.Embedding(len(LETTERS), 16)
        self.lstm = nn.LSTM(16, hidden, batch_first=True)
        self.head = nn.Linear(hidden, len(LETTERS))

    def forward(self, codes, state=None):
        outputs, state = self.lstm(self.embed(codes), state)
        return self.head(outputs), state

    @torch.no_grad()
    def continued(self, text, length=80, temperature=0.5):
        codes, state = encode(text).unsqueeze(0), None
        for _ in range(length):
            logits, state = self(codes, state)
            codes = torch.multinomial(torch.softmax(logits[:, -1] / temperature, dim=-1), 1)
            text += LETTERS[codes.item()]
        return text


def encode(text):
    return torch.tensor([LETTERS.index(letter) for letter in text], dtype=torch.long)


def train(epochs=10, streams=8, window=20):
    data = encode(TEXT)
    data = data[: len(data) // streams * streams].view(streams, -1)
    model = Writer()
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    losses = []
    for _ in range(epochs):
        state = None
        for start in range(0, data.size(1) - window, window):
            logits, state = model(data[:, start : start + window], state)
            state = tuple(part.detach() for part in state)  # backward goes no further than this window
            loss = criterion(logits.transpose(1, 2), data[:, start + 1 : start + window + 1])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
            optimizer.step()
            losses.append(loss.item())
    print(model.eval().continued("the loss "))
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
