// Package backend is the seam between scheduling and arithmetic. The scheduler
// and the KV cache decide what runs and in which blocks; a back end owns the
// weights and the blocks' memory, and knows nothing of requests.
package backend

import "time"

// Token identifies a token. It is wider than a vocabulary needs because the
// built-in tokenizer spells whole words into it.
type Token uint64

// Block is the index of a KV block in the back end's pool.
type Block int32

// Pool is the shape of a back end's KV memory.
type Pool struct {
	Blocks      int
	BlockTokens int
	// Named is set in virtual time, where a token stands for all before it too. A block's last
	// then tells it from any other, and the rest of a prompt's tokens mean nothing. A prompt's
	// array goes on with the tokens of its reply, which take the place of the back end's.
	Named bool
}

// Label returns as many of the tokens, which end a block, as tell them from any others.
func (p Pool) Label(tokens []Token) []Token {
	if p.Named {
		return tokens[len(tokens)-1:]
	}
	return tokens
}

// Tokens returns how many tokens the pool holds.
func (p Pool) Tokens() int { return p.Blocks * p.BlockTokens }

// BlocksFor returns how many blocks that many tokens take.
func (p Pool) BlocksFor(tokens int) int { return (tokens + p.BlockTokens - 1) / p.BlockTokens }

// Segment is one sequence's share of a step: a chunk of its prompt, or the one
// token that it generated last.
type Segment struct {
	Tokens   []Token
	Position int       // of Tokens[0]; the KV of every earlier position is in Table
	Table    []Block   // position p lives in Table[p/BlockTokens]
	Sampling *Sampling // nil when no token is wanted, as for a prompt's early chunks
	Rank     int32     // the data-parallel rank that holds the sequence
	Drafted  bool      // it is a guess, which goes on where the segment before it ends
}

// Sampling says how to choose a token. The choice depends only on the logits,
// these fields and the position, so it survives batching and preemption.
type Sampling struct {
	Temperature float64 // 0 takes the likeliest token
	TopK        int     // keep so many of the likeliest; 0 keeps all
	TopP        float64 // of those, keep the fewest that have this share; 0 keeps all
	MinP        float64 // drop what has less than this share of the likeliest token's chance
	Seed        uint64
	IgnoreEOS   bool // never choose an end-of-sequence token
}

// Backend runs a model. One goroutine at a time may use it.
type Backend interface {
	// Step writes the KV of every token of the batch, and returns the next token
	// of each segment that has a Sampling, in order. The result is valid until
	// the next call.
	//
	// A segment may go on where the one before it ends, in the same table, as a
	// drafted token does. It must then see that segment's KV.
	Step(batch []Segment) ([]Token, error)

	// Close frees the back end's memory and threads.
	Close() error
}

// A Copier is a back end whose blocks can leave its pool and come back, for the
// slower tiers and for another process. It is used between steps.
type Copier interface {
	// BlockBytes returns a block's size, and the size of its saved form. They are
	// the same, except in a simulation, whose blocks hold nothing.
	BlockBytes() (size, saved int)
	// Layout names the saved form: back ends that agree on it and on the model can
	// take each other's blocks.
	Layout() string
	// Save copies each block into the buffer at its index, and Restore from it.
	Save(blocks []Block, to [][]byte) error
	Restore(blocks []Block, from [][]byte) error
}

// A Paced back end has a clock of its own, which may trail the real one a little.
type Paced interface {
	// Reached reports whether the next step starts at t or later. A request may
	// join no step that starts before it arrived.
	Reached(t time.Time) bool
	// Rest says that there is no work, so the next step starts when it is called.
	Rest()
}

// A Pipeline is a back end whose layers are split into stages, each of which can
// work on another batch. It is used through these methods, in place of Step.
type Pipeline interface {
	// Launch puts a batch into the first stage, and returns at once with what Step would.
	Launch(batch []Segment) ([]Token, error)
	// Land returns when the oldest batch leaves the last stage, with the time for which
	// it kept its slowest stage busy.
	Land() time.Duration
}
