using System.Text.Json;

namespace Barelog.Client.Wire;

/// <summary>Reads the JSON of each success.</summary>
internal static class Answers
{
    public static bool Done(JsonElement json) =>
        json.ValueKind is JsonValueKind.Object ? true : throw new JsonException("It is not an object.");

    public static long Offset(JsonElement json) => json.Field("offset").GetInt64();

    public static IReadOnlyDictionary<string, long> Positions(JsonElement json)
    {
        var positions = new Dictionary<string, long>();
        foreach (var position in json.Field("positions").EnumerateObject())
        {
            positions[position.Name] = position.Value.GetInt64();
        }

        return positions;
    }

    public static PartitionInfo Info(JsonElement json) => new()
    {
        Name = json.Field("name").Text(),
        Primary = json.Optional("primary")?.GetUInt64(),
        FirstOffset = json.Field("first_offset").GetInt64(),
        NextOffset = json.Field("next_offset").GetInt64(),
    };

    public static PartitionDetails Details(JsonElement json) => new()
    {
        Id = json.Field("id").Text(),
        FirstOffset = json.Field("first_offset").GetInt64(),
        NextOffset = json.Field("next_offset").GetInt64(),
        Policy = PolicyCodec.Decode(json.Field("policy")),
        Positions = Positions(json),
    };

    public static PartitionPage Page(JsonElement json) => new()
    {
        Partitions = json.Field("partitions").Items(
            item => new ListedPartition { Name = item.Field("name").Text(), Id = item.Field("id").Text() }),
        Next = json.Optional("next")?.Text(),
    };

    public static ClusterStatus Status(JsonElement json) => new()
    {
        Node = json.Field("node").GetUInt64(),
        MetadataPrimary = json.Optional("metadata_primary")?.GetUInt64(),
        Backend = json.Field("backend").Text(),
        FormatVersion = json.Field("format_version").GetInt32(),
        Partitions = json.Field("partitions").Items(Info),
    };

    public static Membership Membership(JsonElement json) => new()
    {
        Members = json.Field("members").Items(Member),
        Settled = json.Field("settled").GetBoolean(),
    };

    public static ClusterOverview Overview(JsonElement json) => new()
    {
        Replicas = json.Optional("replicas")?.GetInt32(),
        Partitions = json.Field("partitions").GetInt64(),
        MetadataPrimary = json.Optional("metadata_primary")?.GetUInt64(),
        CanStopOne = json.Field("can_stop_one").GetBoolean(),
        Settled = json.Field("settled").GetBoolean(),
        Nodes = json.Field("nodes").Items(Node),
        Unavailable = json.Field("unavailable").Items(Json.Text),
        UnderReplicated = json.Field("under_replicated").Items(UnderReplicated),
        Moves = json.Field("moves").Items(Move),
        PlannedMoves = json.Field("planned_moves").GetInt64(),
        Warnings = json.Field("warnings").Items(Json.Text),
    };

    private static Member Member(JsonElement json) => new()
    {
        Node = json.Field("node").GetUInt64(),
        Address = json.Field("address").Text(),
        StoreId = json.Optional("store_id")?.Text(),
    };

    private static NodeOverview Node(JsonElement json) => new()
    {
        Node = json.Field("node").GetUInt64(),
        Address = json.Field("address").Text(),
        Zone = json.Optional("zone")?.Text(),
        State = json.Field("state").Text(),
        Duty = json.Field("duty").Text(),
        VotesOnMetadata = json.Field("votes_on_metadata").GetBoolean(),
        Replicas = json.Field("replicas").GetInt64(),
        Primaries = json.Field("primaries").GetInt64(),
        UsedBytes = json.Optional("used_bytes")?.GetInt64(),
        RoomBytes = json.Optional("room_bytes")?.GetInt64(),
        CanStop = json.Field("can_stop").GetBoolean(),
    };

    private static UnderReplicatedPartition UnderReplicated(JsonElement json) => new()
    {
        Name = json.Field("name").Text(),
        InSync = NodeIds(json.Field("in_sync")),
        Wanted = json.Field("wanted").GetInt32(),
    };

    private static ReplicaMove Move(JsonElement json) => new()
    {
        Name = json.Field("name").Text(),
        From = NodeIds(json.Field("from")),
        To = NodeIds(json.Field("to")),
        Percent = json.Field("percent").GetInt32(),
    };

    private static ulong[] NodeIds(JsonElement json) => json.Items(id => id.GetUInt64());
}
