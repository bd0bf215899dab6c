from noisebound import losses


class Formula(losses.Loss):
    """A user's loss, from a function of q. It has no closed form, so its minimiser is searched for."""

    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def vector(self, log_q):
        return self.formula(log_q.exp())
