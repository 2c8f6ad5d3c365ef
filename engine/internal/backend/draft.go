package backend

// A Drafter is a simulated back end that guesses tokens while a step is planned.
type Drafter interface {
	// Draft appends guesses at the n tokens that follow a segment.
	Draft(guesses []Token, after Segment, n int) []Token
}

// A DraftModel is a back end with a second, cheaper model that guesses tokens. That model
// keeps its KV in the same blocks as the one that is served, but need not be up to date.
type DraftModel interface {
	// Missing returns how many of a table's first n positions have no draft KV.
	Missing(table []Block, n int) int
	// Guess fills in the drafts' guesses. It must come just before each Step, with
	// that step's batch, even if there are no drafts.
	Guess(batch []Segment, drafts []Draft) error
}

// A Draft is what a DraftModel does for one sequence in a step.
type Draft struct {
	Tokens   []Token // the sequence so far
	Table    []Block // with room for the guesses
	Sampling Sampling
	Guesses  []Token // to be filled in; never an end-of-sequence token
	// CatchUp is how many missing positions to compute if there are no Guesses, which need all.
	CatchUp int
}
