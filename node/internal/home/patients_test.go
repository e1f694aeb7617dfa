package home

import (
	"image"
	"testing"

	"consilium/model/data"
	"consilium/node/charter"
)

func TestOnlyAStudyThatIsRememberedFromItsStartIsWhole(t *testing.T) {
	h := &Home{Dir: t.TempDir(), Founding: new(charter.Charter), Self: charter.Member{Name: "north"}}
	record := func() *data.Record { return must(h.readMemory()).record(h.study().ID) }
	set := data.NewSet(data.Options{Size: 8, Channels: 1})
	set.Add("one", 0, image.NewGray(image.Rect(0, 0, 8, 8)))
	h.notePlaces(&data.Source{Train: set, Validation: set.Subset(nil), Test: set.Subset(nil)}) // as accepting does, first
	if check(t, h.beginMemory(true)); !record().Whole || len(record().Placed) > 0 {
		t.Errorf("a new study begins with %+v", record())
	}
	if check(t, h.doubtMemory()); record().Whole {
		t.Error("a restored record is whole")
	}
	h.Founding.Members = []charter.Member{{Name: "north", SigningKey: charter.Key{1}}}
	if check(t, h.beginMemory(true)); record().Whole {
		t.Error("the record of a site with new keys is whole")
	}
}
