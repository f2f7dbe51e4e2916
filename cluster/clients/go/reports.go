package barelog

// PartitionInfo is a partition's primary and offsets.
type PartitionInfo struct {
	Name        string  `json:"name"`         // Name is the partition's name.
	Primary     *uint64 `json:"primary"`      // Primary is the id of its primary, if one is known.
	FirstOffset uint64  `json:"first_offset"` // FirstOffset is the first offset that is kept.
	NextOffset  uint64  `json:"next_offset"`  // NextOffset is the offset that the next record gets.
}

// PartitionDetails is all about a partition but its records, as of one moment.
type PartitionDetails struct {
	ID          string            // ID differs from that of any other partition that has had the name.
	FirstOffset uint64            // FirstOffset is the first offset that is kept.
	NextOffset  uint64            // NextOffset is the offset that the next record gets.
	Policy      Policy            // Policy holds its limits and compression.
	Positions   map[string]uint64 // Positions holds each consumer's position.
}

// A PartitionEntry is a partition as [Client.Partitions] lists it.
type PartitionEntry struct {
	Name string `json:"name"` // Name is the partition's name.
	ID   string `json:"id"`   // ID is as in PartitionDetails.
}

// Status is one node's report on the cluster. It may lag behind the latest writes.
type Status struct {
	Node            uint64          `json:"node"`             // Node is the id of the node that answered.
	MetadataPrimary *uint64         `json:"metadata_primary"` // MetadataPrimary is nil if none is known.
	Backend         string          `json:"backend"`          // Backend is how that node reaches its device.
	FormatVersion   int             `json:"format_version"`   // FormatVersion is the format of its store.
	Partitions      []PartitionInfo `json:"partitions"`       // Partitions holds every partition.
}

// Membership is the nodes of the cluster.
type Membership struct {
	Members []Member `json:"members"` // Members holds each node.
	Settled bool     `json:"settled"` // Settled says that the last change is carried out everywhere.
}

// A Member is a node of the cluster.
type Member struct {
	Node    uint64  `json:"node"`     // Node is its id.
	Address string  `json:"address"`  // Address is HOST:PORT, as the other nodes reach it.
	StoreID *string `json:"store_id"` // StoreID, if known, tells a wiped node from its former self.
}

// Overview is what one node knows of the cluster, with what the others have just told it.
type Overview struct {
	// Replicas is how many a partition is to have. If it is nil, every node has every partition.
	Replicas *int `json:"replicas"`
	// Partitions is how many there are.
	Partitions int `json:"partitions"`
	// MetadataPrimary is the id of the metadata group's primary, if it has one.
	MetadataPrimary *uint64 `json:"metadata_primary"`
	// CanStopOne says that every partition keeps its quorum if any one more node is stopped.
	CanStopOne bool `json:"can_stop_one"`
	// Settled says that no move is under way or planned, and no node has yet to give up replicas.
	Settled bool `json:"settled"`
	// Nodes holds each member.
	Nodes []NodeOverview `json:"nodes"`
	// Unavailable names the partitions that have no primary.
	Unavailable []string `json:"unavailable"`
	// UnderReplicated holds the partitions that are served with too few replicas.
	UnderReplicated []UnderReplicated `json:"under_replicated"`
	// Moves holds the moves that are under way.
	Moves []Move `json:"moves"`
	// PlannedMoves is how many further moves are planned.
	PlannedMoves int `json:"planned_moves"`
	// Warnings says what needs an operator.
	Warnings []string `json:"warnings"`
}

// A NodeOverview is a member in an [Overview].
type NodeOverview struct {
	// Node is its id.
	Node uint64 `json:"node"`
	// Address is HOST:PORT, as the other nodes reach it.
	Address string `json:"address"`
	// Zone is its --zone, if it has one.
	Zone *string `json:"zone"`
	// State is "up", "down", or "dead" once its replicas are made again elsewhere.
	State string `json:"state"`
	// Duty is "active", "draining", "drained" or "leaving".
	Duty string `json:"duty"`
	// VotesOnMetadata says that it is one of the metadata's voters.
	VotesOnMetadata bool `json:"votes_on_metadata"`
	// Replicas is how many partitions it has, is getting, or has yet to give up.
	Replicas int `json:"replicas"`
	// Primaries is how many it is the primary of.
	Primaries int `json:"primaries"`
	// UsedBytes is the size of its records, if it has answered.
	UsedBytes *uint64 `json:"used_bytes"`
	// RoomBytes is what it can take before its partitions refuse appends, if it has answered.
	RoomBytes *uint64 `json:"room_bytes"`
	// CanStop says that every partition, and the metadata, has a quorum without it.
	CanStop bool `json:"can_stop"`
}

// UnderReplicated is a partition that lacks a replica, or has one that is down or behind.
type UnderReplicated struct {
	Name   string   `json:"name"`    // Name is the partition's name.
	InSync []uint64 `json:"in_sync"` // InSync holds the nodes whose replicas vote and have caught up.
	Wanted int      `json:"wanted"`  // Wanted is how many there should be.
}

// A Move is a change of a partition's replicas.
type Move struct {
	Name    string   `json:"name"`    // Name is the partition's name.
	From    []uint64 `json:"from"`    // From holds the nodes that give their replicas up.
	To      []uint64 `json:"to"`      // To holds the nodes that get one.
	Percent int      `json:"percent"` // Percent is how much of the log those have.
}
