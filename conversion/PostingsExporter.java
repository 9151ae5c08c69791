import java.io.ByteArrayOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import org.apache.lucene.index.BinaryDocValues;
import org.apache.lucene.index.CodecReader;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.FieldInfo;
import org.apache.lucene.index.FieldInfos;
import org.apache.lucene.index.IndexOptions;
import org.apache.lucene.index.IndexableField;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.index.MultiBits;
import org.apache.lucene.index.MultiTerms;
import org.apache.lucene.index.NumericDocValues;
import org.apache.lucene.index.SegmentReader;
import org.apache.lucene.index.StoredFields;
import org.apache.lucene.index.Terms;
import org.apache.lucene.store.FSDirectory;
import org.apache.lucene.util.Bits;
import org.apache.lucene.util.BytesRef;

/**
 * Streams an Anserini index as frames, which gpusparse_pyserini/_java/exporter.py reads.
 *
 * <p>A frame is its kind, a count of integers and a count of text bytes, then those integers and bytes.
 * Integers are little-endian int32, and a long is two of them: its high and its low 31 bits.
 * Only calls that Lucene 9 and 10 share are used.
 */
public final class PostingsExporter {
  /** Integers: the count of all postings, as a long. */
  private static final int SUMMARY = 1;
  /** Integers: a document number and a weight for each posting of a live document. Their terms follow. */
  static final int POSTINGS = 2;
  /** Integers: each term's byte length, postings written, docFreq, and totalTermFreq as a long. */
  static final int TERMS = 3;
  /** Integers: for each document, its id's byte length, and 1 if it is deleted. */
  private static final int DOCUMENTS = 4;
  /** Text: a cause, a space, and details. Ends the stream. */
  private static final int FAILURE = 5;
  private static final int END = 6;
  /** Text: a field's norm for each document, which codes its length. */
  private static final int LENGTHS = 7;
  /** Integers: docCount, and sumTotalTermFreq as a long. Text: the name of the field whose terms have ended. */
  private static final int FIELD = 8;
  /** Text: the name and value of each stored field but `id`, each before END_OF_STRING, then END_OF_DOCUMENT. */
  private static final int STORED = 9;

  // Neither byte occurs in UTF-8.
  private static final int END_OF_STRING = 0xFE;
  private static final int END_OF_DOCUMENT = 0xFF;

  static final int FRAME_BYTES = 1 << 22;

  private final OutputStream out;
  private final int kind;
  final ByteBuffer integers;
  private final ByteBuffer text = buffer(FRAME_BYTES);

  private PostingsExporter(OutputStream out, int kind) {
    this(out, kind, FRAME_BYTES);
  }

  PostingsExporter(OutputStream out, int kind, int integerBytes) {
    this.out = out;
    this.kind = kind;
    integers = buffer(integerBytes);
  }

  public static void export(String index, String pipe, boolean withStored) throws IOException {
    try (OutputStream out = new FileOutputStream(pipe)) {
      try (FSDirectory directory = FSDirectory.open(Paths.get(index));
          DirectoryReader reader = DirectoryReader.open(directory)) {
        String refusal = refusal(reader);
        if (refusal == null && withStored && !storesText(reader)) {
          refusal = "NoStored";
        }
        if (refusal != null) {
          fail(out, refusal);
          return;
        }
        checkIntegrity(reader);
        List<String> fields = searchableFields(reader);
        writeSummary(reader, fields, out);
        for (String field : fields) {
          writeField(reader, field, out);
        }
        writeDocuments(reader, out);
        if (withStored) {
          writeStored(reader, out);
        }
        new PostingsExporter(out, END).flush();
      } catch (IOException | RuntimeException error) {
        fail(out, error.getClass().getSimpleName() + " " + error.getMessage());
      }
    }
  }

  private static String refusal(DirectoryReader reader) throws IOException {
    FieldInfos fields = FieldInfos.getMergedFieldInfos(reader);
    if (MultiTerms.getTerms(reader, "contents") == null) {
      return fields.hasVectorValues() || fields.fieldInfo("vector") != null ? "Dense" : "NoContents";
    }
    if (fields.fieldInfo("contents").getIndexOptions() == IndexOptions.DOCS) {
      return "NoWeights";
    }
    for (LeafReaderContext leaf : reader.leaves()) {
      if (((SegmentReader) leaf.reader()).getSegmentInfo().info.getVersion().major > 8) {
        return fields.fieldInfo("id") == null ? "NoId" : null;
      }
    }
    return "Lucene8";
  }

  /** Lucene checks its checksums only when asked. Stored text is large, so it is checked only if copied. */
  private static void checkIntegrity(DirectoryReader reader) throws IOException {
    for (LeafReaderContext leaf : reader.leaves()) {
      CodecReader segment = (CodecReader) leaf.reader();
      if (segment.getPostingsReader() != null) {
        segment.getPostingsReader().checkIntegrity();
      }
      if (segment.getDocValuesReader() != null) {
        segment.getDocValuesReader().checkIntegrity();
      }
      if (segment.getNormsReader() != null) {
        segment.getNormsReader().checkIntegrity();
      }
    }
  }

  /** The field `contents`, and then by name every other that has terms, except `id`. */
  private static List<String> searchableFields(DirectoryReader reader) throws IOException {
    List<String> fields = new ArrayList<>();
    for (FieldInfo field : FieldInfos.getMergedFieldInfos(reader)) {
      if (!Set.of("contents", "id").contains(field.name) && reader.getDocCount(field.name) > 0) {
        fields.add(field.name);
      }
    }
    Collections.sort(fields);
    fields.add(0, "contents");
    return fields;
  }

  private static void writeSummary(DirectoryReader reader, List<String> fields, OutputStream out) throws IOException {
    long postings = 0;
    for (String field : fields) {
      postings += reader.getSumDocFreq(field);
    }
    PostingsExporter summary = new PostingsExporter(out, SUMMARY);
    summary.addLong(postings);
    summary.flush();
  }

  private static void writeField(DirectoryReader reader, String name, OutputStream out) throws IOException {
    Terms terms = MultiTerms.getTerms(reader, name);
    new ListExporter(terms, MultiBits.getLiveDocs(reader), out).writeAll();
    writeLengths(reader, name, out);
    PostingsExporter field = new PostingsExporter(out, FIELD);
    field.integers.putInt(terms.getDocCount());
    field.addLong(terms.getSumTotalTermFreq());
    field.text.put(name.getBytes(StandardCharsets.UTF_8));
    field.flush();
  }

  private static void writeLengths(DirectoryReader reader, String field, OutputStream out) throws IOException {
    PostingsExporter lengths = new PostingsExporter(out, LENGTHS);
    for (LeafReaderContext leaf : reader.leaves()) {
      NumericDocValues norms = leaf.reader().getNormValues(field);
      for (int doc = 0; doc < leaf.reader().maxDoc(); doc++) {
        if (!lengths.text.hasRemaining()) {
          lengths.flush();
        }
        // Lucene scores a document that has no norm with the norm 1.
        lengths.text.put(norms != null && norms.advanceExact(doc) ? (byte) norms.longValue() : 1);
      }
    }
    lengths.flush();
  }

  private static void writeDocuments(DirectoryReader reader, OutputStream out) throws IOException {
    PostingsExporter documents = new PostingsExporter(out, DOCUMENTS);
    for (LeafReaderContext leaf : reader.leaves()) {
      Bits live = leaf.reader().getLiveDocs();
      BinaryDocValues ids = leaf.reader().getBinaryDocValues("id");
      StoredFields stored = leaf.reader().storedFields();
      for (int doc = 0; doc < leaf.reader().maxDoc(); doc++) {
        BytesRef id = ids != null && ids.advanceExact(doc) ? ids.binaryValue() : storedId(stored, doc);
        documents.addString(id).putInt(live == null || live.get(doc) ? 0 : 1);
      }
    }
    documents.flush();
  }

  private static boolean storesText(DirectoryReader reader) throws IOException {
    return reader.storedFields().document(0).getFields().stream().anyMatch(PostingsExporter::isStoredText);
  }

  private static boolean isStoredText(IndexableField field) {
    return field.stringValue() != null && !field.name().equals("id");
  }

  private static void writeStored(DirectoryReader reader, OutputStream out) throws IOException {
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    for (LeafReaderContext leaf : reader.leaves()) {
      ((CodecReader) leaf.reader()).getFieldsReader().checkIntegrity();
      // This reader unpacks a block once for all of its documents.
      StoredFields stored = ((CodecReader) leaf.reader()).getFieldsReader().getMergeInstance();
      for (int doc = 0; doc < leaf.reader().maxDoc(); doc++) {
        for (IndexableField field : stored.document(doc)) {
          for (String string : isStoredText(field) ? List.of(field.name(), field.stringValue()) : List.<String>of()) {
            text.write(string.getBytes(StandardCharsets.UTF_8));
            text.write(END_OF_STRING);
          }
        }
        text.write(END_OF_DOCUMENT);
        if (text.size() >= FRAME_BYTES || doc == leaf.reader().maxDoc() - 1) {
          writeHeader(out, STORED, 0, text.size());
          text.writeTo(out);
          text.reset();
        }
      }
    }
  }

  private static BytesRef storedId(StoredFields stored, int doc) throws IOException {
    String id = stored.document(doc, Set.of("id")).get("id");
    if (id == null) {
      throw new IOException("a document has no id field");
    }
    return new BytesRef(id);
  }

  private static void fail(OutputStream out, String cause) throws IOException {
    PostingsExporter failure = new PostingsExporter(out, FAILURE);
    failure.text.put(cause.getBytes(StandardCharsets.UTF_8));
    failure.flush();
  }

  /** Starts a record with a string, and returns the buffer for up to four more integers. */
  ByteBuffer addString(BytesRef string) throws IOException {
    if (integers.remaining() < 5 * Integer.BYTES || text.remaining() < string.length) {
      flush();
    }
    text.put(string.bytes, string.offset, string.length);
    return integers.putInt(string.length);
  }

  void addLong(long value) {
    integers.putInt((int) (value >> 31)).putInt((int) value & Integer.MAX_VALUE);
  }

  void flush() throws IOException {
    writeHeader(out, kind, integers.position() / Integer.BYTES, text.position());
    out.write(integers.array(), 0, integers.position());
    out.write(text.array(), 0, text.position());
    integers.clear();
    text.clear();
  }

  private static void writeHeader(OutputStream out, int kind, int integerCount, int textBytes) throws IOException {
    out.write(buffer(3 * Integer.BYTES).putInt(kind).putInt(integerCount).putInt(textBytes).array());
  }

  private static ByteBuffer buffer(int bytes) {
    return ByteBuffer.allocate(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
