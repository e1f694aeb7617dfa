package agree

import "slices"

type memberSet map[int]bool

// view holds one view's messages. A liar's conflicting votes all count, each
// for its own value: another member may have acted on any of them.
type view struct {
	proposals []Message
	votes     [3][]tally // by Kind, in order of arrival
	sent      [3]memberSet
	authors   memberSet
}

type tally struct {
	value  Value
	voters memberSet
}

func newView() *view {
	return &view{sent: [3]memberSet{{}, {}, {}}, authors: memberSet{}}
}

func (v *view) add(msg Message) {
	v.authors[msg.Author], v.sent[msg.Kind][msg.Author] = true, true
	if msg.Kind == Proposal {
		v.proposals = append(v.proposals, msg)
		return
	}
	if voters := v.voters(msg.Kind, msg.Value); voters != nil {
		voters[msg.Author] = true
		return
	}
	v.votes[msg.Kind] = append(v.votes[msg.Kind], tally{msg.Value, memberSet{msg.Author: true}})
}

func (v *view) voters(kind Kind, value Value) memberSet {
	if i := slices.IndexFunc(v.votes[kind], func(t tally) bool { return t.value == value }); i >= 0 {
		return v.votes[kind][i].voters
	}
	return nil
}

func (v *view) count(kind Kind, value Value) int { return len(v.voters(kind, value)) }

// backed returns the value, other than nothing, that a quorum voted for.
func (v *view) backed(kind Kind, quorum int) (Value, bool) {
	for _, t := range v.votes[kind] {
		if t.value != (Value{}) && len(t.voters) >= quorum {
			return t.value, true
		}
	}
	return Value{}, false
}
