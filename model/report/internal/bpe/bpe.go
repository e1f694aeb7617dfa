// Package bpe is GPT-2's byte-pair tokenizer, built from its list of merges alone.
package bpe

import (
	"bytes"
	"container/heap"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// Header starts a file of merges.
	Header = "#version"
	// maxTokenBytes keeps a few lines that each double a token from filling the memory. GPT-2's longest has 128.
	maxTokenBytes = 256
)

// A Tokenizer numbers the bytes first, then the result of each merge in order, and last the end token.
// It is safe for concurrent use.
type Tokenizer struct {
	text   []string // of each token but the end
	ofByte [256]int32
	merged map[[2]int32]int32
	file   []byte
}

// Parse reads as much of a merges.txt as gives a vocabulary of this size.
func Parse(file []byte, size int) (*Tokenizer, error) {
	if !bytes.HasPrefix(file, []byte(Header)) {
		return nil, fmt.Errorf("it does not start with %q", Header)
	}
	t, spelt := &Tokenizer{merged: map[[2]int32]int32{}}, map[string]int32{}
	// The file spells a byte that Latin-1 prints as itself, and the others, which are numbered after them, from U+0100 on.
	standIn := rune(256)
	for _, printed := range []bool{true, false} {
		for b := range rune(256) {
			if printed != (b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad) {
				continue
			}
			letter := b
			if !printed {
				letter, standIn = standIn, standIn+1
			}
			t.ofByte[b], spelt[string(letter)], t.text = t.End(), t.End(), append(t.text, string([]byte{byte(b)}))
		}
	}
	number := 0
	for line := range bytes.Lines(file) {
		if number++; number > 1 && t.Size() >= size {
			break
		}
		if t.file = append(t.file, line...); number == 1 {
			continue
		}
		before, after, _ := strings.Cut(strings.TrimRight(string(line), "\r\n"), " ")
		left, hasLeft := spelt[before]
		right, hasRight := spelt[after]
		if _, twice := spelt[before+after]; !hasLeft || !hasRight || twice || len(t.text[left])+len(t.text[right]) > maxTokenBytes {
			return nil, fmt.Errorf("line %d does not make a new token of two earlier ones", number)
		}
		t.merged[[2]int32{left, right}], spelt[before+after], t.text = t.End(), t.End(), append(t.text, t.text[left]+t.text[right])
	}
	if t.Size() != size {
		return nil, fmt.Errorf("it gives %d tokens, and the model has %d", t.Size(), size)
	}
	return t, nil
}

// File is the part of the merges that Parse read.
func (t *Tokenizer) File() []byte { return t.file }

// Size is the number of tokens.
func (t *Tokenizer) Size() int { return len(t.text) + 1 }

// End is the token that starts and ends a text.
func (t *Tokenizer) End() int32 { return int32(len(t.text)) }

// Encode never gives End: "<|endoftext|>" in a text is so many characters.
func (t *Tokenizer) Encode(text string) (tokens []int32) {
	for text != "" {
		n := wordLen(text)
		tokens, text = t.appendWord(tokens, text[:n]), text[n:]
	}
	return tokens
}

// Decode puts U+FFFD for bytes that are not UTF-8, and leaves out End.
func (t *Tokenizer) Decode(tokens []int32) string {
	var text strings.Builder
	for _, token := range tokens {
		if token != t.End() {
			text.WriteString(t.text[token])
		}
	}
	return strings.ToValidUTF8(text.String(), string(utf8.RuneError))
}

// A merge would put a token in the place of the one that starts at a byte, and of the next.
type merge struct{ token, at int32 }

// merges gives the earliest in the file first, and of those the leftmost.
type merges []merge

func (m merges) Len() int      { return len(m) }
func (m merges) Swap(i, j int) { m[i], m[j] = m[j], m[i] }
func (m merges) Less(i, j int) bool {
	return m[i].token < m[j].token || m[i].token == m[j].token && m[i].at < m[j].at
}
func (m *merges) Push(x any) { *m = append(*m, x.(merge)) }
func (m *merges) Pop() (last any) {
	*m, last = (*m)[:len(*m)-1], (*m)[len(*m)-1]
	return last
}

func (t *Tokenizer) appendWord(tokens []int32, word string) []int32 {
	const gone = -1
	type piece struct{ token, previous, next int32 }
	end := int32(len(word))
	pieces := make([]piece, end)
	for i := range end {
		pieces[i] = piece{t.ofByte[word[i]], i - 1, i + 1}
	}
	possible := func(at int32) (token int32, ok bool) {
		if at >= 0 && pieces[at].next < end {
			token, ok = t.merged[[2]int32{pieces[at].token, pieces[pieces[at].next].token}]
		}
		return token, ok
	}
	var due merges
	offer := func(at int32) {
		if token, ok := possible(at); ok {
			heap.Push(&due, merge{token, at})
		}
	}
	for i := range end {
		offer(i)
	}
	for len(due) > 0 {
		m := heap.Pop(&due).(merge)
		if token, ok := possible(m.at); !ok || token != m.token {
			continue // an earlier merge took one of its halves
		}
		left, right := &pieces[m.at], &pieces[pieces[m.at].next]
		if left.token, left.next, right.token = m.token, right.next, gone; left.next < end {
			pieces[left.next].previous = m.at
		}
		offer(left.previous)
		offer(m.at)
	}
	for at := int32(0); at < end; at = pieces[at].next {
		tokens = append(tokens, pieces[at].token)
	}
	return tokens
}
