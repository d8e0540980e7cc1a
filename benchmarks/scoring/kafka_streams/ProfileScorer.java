import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.Utf8;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The rival: card and merchant profiles in Kafka Streams' state stores, and the same tree.
 *
 * <p>The input is keyed by card. Each payment takes its card's measures, is repartitioned by
 * merchant, takes the merchant's, and is decided. Only the features that the tree tests travel
 * through the repartition topic. It is spared outcomes, hashing, label requests and summaries.
 */
public final class ProfileScorer {
  static final int PREFIX_BYTES = 10;
  static final long HOUR = 3_600_000, DAY = 24 * HOUR;

  /** The job's file, as `profiles.py` writes it. */
  public static final class Job {
    public Map<String, String> streams;
    public String input, output, store, decision_prefix;
    public JsonNode schema, decision_schema;
    public double review_cost;
    public Feature[] features;
    public int[] feature, left, right;
    public double[] threshold, rate;
    public boolean[] missing_left;
  }

  /** A constant stands for a measure of outcomes, while none is known. */
  public enum Source { FIELD, CARD, MERCHANT, HOUR, WEEKDAY, CONSTANT }

  public static final class Feature {
    public Source source;
    public String field;
    public int measure;
    public double constant;
    public String[] categories;
  }

  public static void main(String[] arguments) throws IOException {
    Job job = new ObjectMapper().readValue(new File(arguments[0]), Job.class);
    StreamsBuilder builder = new StreamsBuilder();
    for (String name : new String[] {"cards", "merchants"}) {
      var store =
          job.store.equals("RocksDB")
              ? Stores.persistentKeyValueStore(name)
              : Stores.inMemoryKeyValueStore(name);
      var stored = Stores.keyValueStoreBuilder(store, Serdes.Bytes(), Serdes.ByteArray());
      // Few cards pay twice between two commits, so a cache of them saves only reads from disk.
      boolean cached = name.equals("merchants") || job.store.equals("RocksDB");
      builder.addStateStore(cached ? stored.withCachingEnabled() : stored);
    }
    builder.stream(job.input, Consumed.with(Serdes.Bytes(), Serdes.ByteArray()))
        .process(() -> new ByCard(job), "cards")
        .repartition(Repartitioned.with(Serdes.Bytes(), Serdes.ByteArray()))
        .process(() -> new ByMerchant(job), "merchants")
        .to(job.output, Produced.with(Serdes.Bytes(), Serdes.ByteArray()));
    Properties properties = new Properties();
    properties.putAll(job.streams);
    new KafkaStreams(builder.build(), properties).start();
  }

  /** Decayed counts and amounts, and the measures that Regraft takes from them. */
  static final class Profile {
    static final int SPANS = 4, MONTH = 3, BYTES = 8 * (4 + 2 * SPANS);
    final double[] measures = new double[18];
    private final double[] counts = new double[SPANS], amounts = new double[SPANS];
    private final double[] left = new double[SPANS];

    void observe(KeyValueStore<Bytes, byte[]> store, Bytes key, long time, double amount) {
      byte[] stored = store.get(key);
      ByteBuffer row = ByteBuffer.wrap(stored == null ? new byte[BYTES] : stored);
      long last = row.getLong(), first = row.getLong();
      double lastAmount = row.getDouble(), squares = row.getDouble();
      for (int span = 0; span < SPANS; span++) {
        counts[span] = row.getDouble();
        amounts[span] = row.getDouble();
      }
      long idle = Math.max(time - last, 0);
      fade(idle);
      Arrays.fill(measures, Double.NaN);
      for (int span = 0; span < SPANS; span++) {
        measures[span] = counts[span] * left[span] + 1;
        measures[4 + span] = amounts[span] * left[span] + amount;
      }
      if (stored == null) {
        first = time;
      } else {
        for (int span = 0; span < SPANS; span++) {
          measures[8 + span] = amount / Math.max(amounts[span] / counts[span], 0.01);
        }
        double count = counts[MONTH], mean = amounts[MONTH] / count;
        double variance = (Math.max(squares - count * mean * mean, 0) + mean * mean) / (count + 1);
        measures[12] = mean;
        measures[13] = (amount - mean) / Math.max(Math.sqrt(variance), 0.01);
        measures[14] = idle / 60_000.0;
        measures[15] = lastAmount;
        measures[17] = amount / lastAmount;
      }
      measures[16] = Math.max(time - first, 0) / (double) DAY;
      row = ByteBuffer.allocate(BYTES).putLong(Math.max(time, last)).putLong(first);
      row.putDouble(amount).putDouble(squares * left[MONTH] + amount * amount);
      for (int span = 0; span < SPANS; span++) {
        row.putDouble(measures[span]).putDouble(measures[4 + span]);
      }
      store.put(key, row.array());
    }

    private void fade(long age) {
      double month = Math.exp(-age / (28.0 * DAY)), week = month * month * month * month;
      double week2 = week * week, day = week2 * week2 * week2 * week;
      double day2 = day * day, day4 = day2 * day2, day8 = day4 * day4;
      left[0] = age < 7 * DAY ? day8 * day8 * day8 : 0;
      left[1] = day;
      left[2] = week;
      left[3] = month;
    }
  }

  static final class ByCard extends ContextualProcessor<Bytes, byte[], Bytes, byte[]> {
    private final Job job;
    private final DatumReader<GenericRecord> reader;
    private final int[] positions;
    private final Map<Utf8, Integer>[] codes;
    private final int id, time, amount, merchant, carried;
    private final Profile profile = new Profile();
    private KeyValueStore<Bytes, byte[]> store;
    private GenericRecord payment;
    private BinaryDecoder decoder;

    @SuppressWarnings("unchecked")
    ByCard(Job job) {
      this.job = job;
      Schema schema = new Schema.Parser().parse(job.schema.toString());
      reader = new GenericDatumReader<>(schema, schema, new GenericData().setFastReaderEnabled(true));
      id = schema.getField("id").pos();
      time = schema.getField("time").pos();
      amount = schema.getField("amount").pos();
      merchant = schema.getField("merchant").pos();
      carried = (int) Arrays.stream(job.features).filter(ProfileScorer::isCarried).count();
      positions = new int[job.features.length];
      codes = new Map[job.features.length];
      for (int place = 0; place < positions.length; place++) {
        Feature feature = job.features[place];
        positions[place] = feature.field == null ? -1 : schema.getField(feature.field).pos();
        if (feature.categories != null) {
          codes[place] = new HashMap<>();
          for (String category : feature.categories) {
            codes[place].put(new Utf8(category), codes[place].size());
          }
        }
      }
    }

    @Override
    public void process(Record<Bytes, byte[]> record) {
      if (store == null) store = context().getStateStore("cards");
      byte[] value = record.value();
      decoder =
          DecoderFactory.get()
              .binaryDecoder(value, PREFIX_BYTES, value.length - PREFIX_BYTES, decoder);
      try {
        payment = reader.read(payment, decoder);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      long at = (Long) payment.get(time);
      double paid = (Double) payment.get(amount);
      profile.observe(store, record.key(), at, (float) paid);

      Utf8 name = (Utf8) payment.get(id), shop = (Utf8) payment.get(merchant);
      byte[] card = record.key().get();
      var source = context().recordMetadata().orElseThrow();
      ByteBuffer out = ByteBuffer.allocate(30 + 4 * carried + card.length + name.getByteLength());
      out.putLong(at).putDouble(paid).putInt(source.partition()).putLong(source.offset());
      for (int place = 0; place < positions.length; place++) {
        Feature feature = job.features[place];
        if (isCarried(feature)) {
          out.putFloat((float) (positions[place] < 0 ? profile.measures[feature.measure] : field(place)));
        }
      }
      out.putShort((short) card.length).put(card).put(name.getBytes(), 0, name.getByteLength());
      Bytes key = Bytes.wrap(Arrays.copyOf(shop.getBytes(), shop.getByteLength()));
      context().forward(record.withKey(key).withValue(out.array()));
    }

    private double field(int place) {
      Object value = payment.get(positions[place]);
      if (value == null) return Double.NaN;
      if (codes[place] == null) return ((Number) value).doubleValue();
      return codes[place].getOrDefault(value, codes[place].size());
    }
  }

  static boolean isCarried(Feature feature) {
    return feature.source == Source.FIELD || feature.source == Source.CARD;
  }

  static final class ByMerchant extends ContextualProcessor<Bytes, byte[], Bytes, byte[]> {
    private final Job job;
    private final byte[] prefix;
    private final DatumWriter<GenericRecord> writer;
    private final GenericRecord decision;
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final double[] values;
    private final Profile profile = new Profile();
    private KeyValueStore<Bytes, byte[]> store;
    private BinaryEncoder encoder;

    ByMerchant(Job job) {
      this.job = job;
      Schema schema = new Schema.Parser().parse(job.decision_schema.toString());
      prefix = HexFormat.of().parseHex(job.decision_prefix);
      writer = new GenericDatumWriter<>(schema);
      decision = new GenericData.Record(schema);
      decision.put("model_version", 1);
      values = new double[job.features.length];
    }

    @Override
    public void process(Record<Bytes, byte[]> record) {
      if (store == null) store = context().getStateStore("merchants");
      ByteBuffer in = ByteBuffer.wrap(record.value());
      long at = in.getLong();
      double paid = in.getDouble();
      decision.put("source_partition", in.getInt());
      decision.put("source_offset", in.getLong());
      profile.observe(store, record.key(), at, (float) paid);
      for (int place = 0; place < values.length; place++) {
        Feature feature = job.features[place];
        values[place] =
            switch (feature.source) {
              case FIELD, CARD -> in.getFloat();
              case MERCHANT -> (float) profile.measures[feature.measure];
              case HOUR -> at % DAY / HOUR;
              case WEEKDAY -> (at / DAY + 3) % 7 + 1;
              case CONSTANT -> feature.constant;
            };
      }
      int node = 0;
      while (job.feature[node] >= 0) {
        double value = values[job.feature[node]];
        boolean left = Double.isNaN(value) ? job.missing_left[node] : value <= job.threshold[node];
        node = left ? job.left[node] : job.right[node];
      }
      byte[] card = new byte[in.getShort()], name = new byte[in.get(card).remaining()];
      in.get(name);
      double benefit = job.rate[node] * paid - job.review_cost;
      decision.put("transaction_id", new Utf8(name));
      decision.put("probability", job.rate[node]);
      decision.put("expected_benefit", benefit);
      decision.put("flagged", benefit > 0);
      decision.put("leaf", node);
      buffer.reset();
      buffer.writeBytes(prefix);
      encoder = EncoderFactory.get().binaryEncoder(buffer, encoder);
      try {
        writer.write(decision, encoder);
        encoder.flush();
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      context().forward(record.withKey(Bytes.wrap(card)).withValue(buffer.toByteArray()));
    }
  }
}
